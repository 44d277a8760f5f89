package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/history"
	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/objstore"
)

// BackupOptions says where a backup goes.
type BackupOptions struct {
	// StoreURL, or else Store, is empty or has an earlier backup of the same store.
	StoreURL string
	Store    objstore.Store
	// NoHistory leaves the history's files as they are in the backup.
	NoHistory bool
	// Progress, if set, is called often, by one goroutine at a time.
	Progress func(BackupReport)
}

// BackupReport is how far a backup is.
type BackupReport struct {
	// Messages counts a shared message for each queue and subscription. It is 0 until the backup can be restored.
	Messages uint64 `json:"messages"`
	// Bytes is how many of TotalBytes the backup has, and CopiedBytes what this run has written.
	Bytes       int64 `json:"bytes"`
	TotalBytes  int64 `json:"totalBytes"`
	CopiedBytes int64 `json:"copiedBytes"`
	// Rounds is above 1 if the broker deleted objects before they were copied, so that a later state was taken.
	Rounds       int `json:"rounds"`
	HistoryFiles int `json:"historyFiles"`
}

// Backup copies one committed state of the store of o, which it only reads, to another store. Instances may
// be running. To restore, start a broker on that store. A backup that fails leaves the one before usable.
func Backup(ctx context.Context, o Options, to BackupOptions) (r BackupReport, err error) {
	if url := strings.ToLower(strings.TrimSpace(to.StoreURL)); to.Store == nil && (url == "" || url == "mem://") {
		return r, errors.New("a backup needs a store that lasts, such as file://DIR or s3://BUCKET/PREFIX")
	}
	source, _, err := o.openStore(ctx, objstore.OpenExisting)
	if err != nil {
		return r, err
	}
	target, _, err := (&Options{StoreURL: to.StoreURL, Store: to.Store}).openStore(ctx, objstore.Open)
	if err != nil {
		return r, fmt.Errorf("the backup's store: %w", err)
	}
	tell := to.Progress
	if tell == nil {
		tell = func(BackupReport) {}
	}
	backed, err := journal.Backup(ctx, source, target, func(c journal.Copying) {
		r = BackupReport{Bytes: c.Done, TotalBytes: c.Total, CopiedBytes: c.Copied, Rounds: c.Round}
		tell(r)
	})
	if err != nil {
		return r, err
	}
	if r.Messages = backed.Messages; to.NoHistory {
		return r, nil
	}
	// The history comes second, so that the backup never has a file from beyond its state.
	with := func(c history.Copied) BackupReport {
		return BackupReport{r.Messages, r.Bytes + c.Bytes, r.TotalBytes + c.Total, r.CopiedBytes + c.Written, r.Rounds, c.Files}
	}
	copied, err := history.Copy(ctx, source, target, backed.Chronicled, func(c history.Copied) { tell(with(c)) })
	if err != nil {
		err = fmt.Errorf("the messages are backed up, but not all of the history: %w", err)
	}
	return with(copied), err
}
