// Package history keeps every persistent message and its fate as Parquet files
// in the bucket, and searches them. docs/history.md gives the columns and the rules.
//
//	history/events/date=DAY/EPOCH-N-ROW-HHMMSS.parquet   the rows from that position of the log on
//	history/index/FIRST_LAST_COUNT                       which row groups of a run of files have which ids
//
// The owner's [Scribe] derives the rows from the log. Any instance reads them
// through a [View], which asks the scribe for those that are in no file yet.
//
// Invariant: files never overlap. A file starts where the log says that the one before
// ended, its key follows from its first row, and its footer says where it ends. So
// two owners who write the same run meet at one key, and the loser goes on from the winner's end.
package history
