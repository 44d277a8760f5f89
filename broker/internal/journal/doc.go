// Package journal keeps a shard's state and messages in a bucket. It commits
// batches, pages messages back in, and checkpoints, compacts and collects by
// itself. docs/storage.md gives the rules that it follows, and why.
//
//	format                       store id and shard count
//	peer-key                     what peers prove to each other
//	shards/0/head                who owns the shard, and its checkpoint
//	shards/0/log/EPOCH/N         segments N = 0, 1, 2…, the last one a seal
//	shards/0/checkpoints/EPOCH-N the image after that segment, and EPOCH-N.copy
//	shards/0/packed/EPOCH-K      compacted and paged-out messages
//	shards/0/pieces/KEY/D-S-N    piece N, of S bytes, of the object with digest D; its own key has a JSON manifest
//	shards/0/reserve/            filler that is deleted to make room
//
// Log and packed objects have the format of package segment. The note of a log
// segment is
//
//	note     epoch | N | seal? | segments confirmed | claim | change | echo
//	change   records | count | object... | count | id of a retired object... | last batch
//	object   id | size | index
//	id       packed? | epoch | N or K
//
// where the echo is the change of segment N-1, from which a repair learns what
// a lost segment did. The other objects are one line, "MAGIC VERSION CRC-32C",
// and a payload. That is JSON for format and head, and for a checkpoint an S2
// block of
//
//	id of its segment | count | id of each earlier epoch's seal... | state | count | object... | last batch
//
// Integers are uvarints, and claim, change, echo and index follow their lengths.
// The last batch is there only in format 2, once the epoch has had a standby.
// Package state encodes the records and the state.
package journal
