package history

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
)

const (
	// nextKey is the entry of a file's footer that has the position after its last row.
	nextKey = "weirmq.next"
	// endGuess is how much of a file is read first. It holds the footer, or a small file whole.
	endGuess = 256 << 10
)

// DamageError says that an object of the history is not what was written.
type DamageError struct {
	Key string
	Err error
}

func (e *DamageError) Error() string { return fmt.Sprintf("%s is damaged: %v", e.Key, e.Err) }

func isDamage(err error) bool {
	_, is := errors.AsType[*DamageError](err)
	return is
}

func newWriter(out io.Writer) *parquet.GenericWriter[fullRow] {
	options := []parquet.WriterOption{parquet.Compression(&parquet.Snappy), parquet.DataPageStatistics(false), parquet.WriteBufferSize(0)}
	// Statistics would copy whole values into the footer.
	for _, path := range [][]string{{"headers"}, {"wrapping"}, {"body"}, {"reason"}, {"correlation_id"}, {"own_id"}, {"replay_of"},
		{"properties", "key_value", "key"}, {"properties", "key_value", "value"}} {
		options = append(options, parquet.SkipPageBounds(path...))
	}
	return parquet.NewGenericWriter[fullRow](out, options...)
}

// encodeGroup returns a file that has the rows as its one row group.
func encodeGroup(w *parquet.GenericWriter[fullRow], rows []fullRow) ([]byte, error) {
	var out bytes.Buffer
	w.Reset(&out)
	// The writer ends a page only between calls.
	for some := range slices.Chunk(rows, 64) {
		if _, err := w.Write(some); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	w.Reset(io.Discard)
	return bytes.Clone(out.Bytes()), err
}

// joinGroups copies row groups, as they are encoded, into one file.
func joinGroups(groups [][]byte, next state.Position) ([]byte, error) {
	size := 0
	for _, group := range groups {
		size += len(group)
	}
	out := bytes.NewBuffer(make([]byte, 0, size+size/64+4<<10))
	w := newWriter(out)
	w.SetKeyValueMetadata(nextKey, formatPosition(next))
	for _, group := range groups {
		f, err := parquet.OpenFile(bytes.NewReader(group), int64(len(group)))
		if err == nil {
			_, err = w.WriteRowGroup(f.RowGroups()[0])
		}
		if err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}

// table is a Parquet file of which the footer has been read. It is for one goroutine.
type table struct {
	key    string
	file   *parquet.File
	ranges *ranges
}

// ranges serves reads from the end of an object and from one more range of it, and asks the store for any other.
type ranges struct {
	fetch       func(offset, length int64) ([]byte, error)
	size        int64
	end, middle []byte
	middleAt    int64
	failure     error // of the store, which is no damage
}

func (r *ranges) load(offset, length int64) (data []byte, err error) {
	if offset < 0 || length < 0 || length > r.size-offset {
		return nil, io.ErrUnexpectedEOF
	}
	if at := offset - (r.size - int64(len(r.end))); at >= 0 {
		return r.end[at : at+length], nil
	}
	if at := offset - r.middleAt; at >= 0 && at+length <= int64(len(r.middle)) {
		return r.middle[at : at+length], nil
	}
	if data, err = r.fetch(offset, length); err != nil && !errors.Is(err, objstore.ErrShort) {
		r.failure = err
	}
	return data, err
}

func (r *ranges) ReadAt(p []byte, offset int64) (int, error) {
	data, err := r.load(offset, int64(len(p)))
	return copy(p, data), err
}

func openStored(ctx context.Context, store objstore.Store, f file) (*table, error) {
	r := &ranges{size: f.size, fetch: func(offset, length int64) ([]byte, error) { return getRange(ctx, store, f.key, offset, length) }}
	t := &table{key: f.key, ranges: r}
	return t, t.guard(func() (err error) {
		if r.end, err = r.load(max(0, f.size-endGuess), min(f.size, endGuess)); err != nil {
			return err
		}
		return t.open()
	})
}

func openBytes(key string, data []byte) (*table, error) {
	t := &table{key: key, ranges: &ranges{size: int64(len(data)), end: data}}
	return t, t.guard(t.open)
}

func (t *table) open() (err error) {
	t.file, err = parquet.OpenFile(t.ranges, t.ranges.size, parquet.SkipMagicBytes(true), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return err
	}
	if _, known := t.file.Schema().Lookup("body"); !known {
		return errors.New("it does not have the history's columns")
	}
	return nil
}

// guard tells the store's failures from damage, of which the library's panics are one sign.
func (t *table) guard(read func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if failure := t.ranges.failure; failure != nil {
			err, t.ranges.failure = failure, nil
		} else if err != nil {
			err = &DamageError{t.key, err}
		}
	}()
	return read()
}

func (t *table) groups() int { return len(t.file.RowGroups()) }

// next returns the position after the file's last row.
func (t *table) next() (state.Position, error) {
	entry, _ := t.file.Lookup(nextKey)
	next, ok := parsePosition(entry)
	if !ok {
		return next, &DamageError{t.key, errors.New("its footer does not say where it ends")}
	}
	return next, nil
}

// span returns the first and last time of a row group, in microseconds.
func (t *table) span(group int) (first, last int64, ok bool) {
	ok = t.guard(func() error {
		least, most, _ := t.file.RowGroups()[group].ColumnChunks()[0].(*parquet.FileColumnChunk).Bounds()
		first, last = least.Int64(), most.Int64()
		return nil
	}) == nil
	return first, last, ok && first > 0
}

// read returns the rows of a group, with one request.
func (t *table) read(group int, withBodies bool) (rows []row, err error) {
	err = t.guard(func() error {
		if withBodies {
			rows, err = readGroup[row](t, group, "body")
			return err
		}
		briefs, err := readGroup[brief](t, group, "headers")
		rows = make([]row, len(briefs))
		for i := range briefs {
			rows[i].brief = briefs[i]
		}
		return err
	})
	return rows, err
}

func readGroup[T any](t *table, group int, lastColumn ...string) ([]T, error) {
	g, chunks := t.file.RowGroups()[group], t.file.Metadata().RowGroups[group].Columns
	if g.NumRows() > maxGroupRows {
		return nil, fmt.Errorf("a row group claims %d rows", g.NumRows())
	}
	last, _ := t.file.Schema().Lookup(lastColumn...)
	from, through := chunks[0].MetaData.DataPageOffset, &chunks[last.ColumnIndex].MetaData
	middle, err := t.ranges.load(from, through.DataPageOffset+through.TotalCompressedSize-from)
	if err != nil {
		return nil, err
	}
	t.ranges.middle, t.ranges.middleAt = middle, from
	defer func() { t.ranges.middle = nil }()
	reader := parquet.NewGenericRowGroupReader[T](g)
	defer reader.Close()
	rows := make([]T, g.NumRows())
	for rest := rows; len(rest) > 0; {
		n, err := reader.Read(rest[:min(len(rest), 256)])
		if rest = rest[n:]; err != nil && (len(rest) > 0 || !errors.Is(err, io.EOF)) {
			return nil, err
		}
	}
	return rows, nil
}
