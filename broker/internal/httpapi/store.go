package httpapi

import (
	"errors"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/audit"
	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/objstore"
)

const (
	// backupMemory bounds the objects that are on their way to backups. One read whole counts as the longest range.
	backupMemory = 4 * journal.BackupRange
	// firstRead is the key with which every backup starts.
	firstRead = "format"
)

// mayBackUp admits to the store's objects, never the peer key, a user who may see and do everything.
// The backup runs at the client, so an instance writes to no place that a request names.
func (r *request) mayBackUp(key string) (err error) {
	if err = r.mayChange(); err == nil && (!r.access.Everywhere(auth.Read) || !r.access.Everywhere(auth.Admin)) {
		err = failure(http.StatusForbidden, "a backup has every message, so it needs the read and admin rights on all queues and topics")
	}
	if err != nil || key == firstRead {
		audit.Entry{Action: "backup", User: r.access.User, Remote: r.RemoteAddr, Protocol: "http", Err: err}.Write(r.api.Audit)
	} else if !strings.HasPrefix(key, "shards/") && !strings.HasPrefix(key, "history/") {
		err = invalid("%.200q is no part of a backup", key)
	}
	return err
}

func (a *API) listObjects(r *request) error {
	prefix := r.query.Get("prefix")
	if err := r.mayBackUp(prefix); err != nil {
		return err
	}
	sizes := map[string]int64{}
	for o, err := range a.Store.List(r.Context(), prefix) {
		if err != nil {
			return err
		}
		sizes[o.Key] = o.Size
	}
	return r.answer(sizes)
}

func (a *API) readObject(r *request) error {
	key := r.query.Get("key")
	offset, offsetErr := r.number("offset", 0, 0, math.MaxInt32)
	length, lengthErr := r.number("length", 0, 1, journal.BackupRange)
	if err := errors.Join(r.mayBackUp(key), offsetErr, lengthErr); err != nil {
		return err
	}
	weight := int64(length)
	if length == 0 {
		if weight = journal.BackupRange; offset > 0 {
			return invalid("offset needs length")
		}
	}
	if err := a.backups.Acquire(r.Context(), weight); err != nil {
		return err
	}
	defer a.backups.Release(weight)
	var data []byte
	var err error
	if length > 0 {
		data, err = a.Store.GetRange(r.Context(), key, int64(offset), int64(length))
	} else {
		var version string
		data, version, err = a.Store.Get(r.Context(), key)
		r.w.Header().Set("ETag", strconv.Quote(version))
	}
	switch {
	case errors.Is(err, objstore.ErrNotFound):
		return failure(http.StatusGone, "%v", err) // a release without this route answers 404
	case errors.Is(err, objstore.ErrShort):
		return failure(http.StatusRequestedRangeNotSatisfiable, "%v", err)
	case err != nil:
		return err
	}
	return r.write(http.StatusOK, "application/octet-stream", data)
}
