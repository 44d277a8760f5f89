package history

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
)

// An index is
//
//	index   "WMQI" | version (1) | page... | places | CRC-32C (4)
//	page    up to 512 entries | CRC-32C (4)
//	entry   key (44 bits) | ordinal of a place (20 bits), big-endian
//	places  count | epoch, segment and row of a file, and one of its row groups...
//
// Entries ascend, and keys are hashes. So the count of entries, which is in the object's
// name, tells within a few pages where a key must be, and one ranged read finds it.
const (
	indexMagic  = "WMQI\x01"
	pageEntries = 512
	pageBytes   = pageEntries*8 + 4
	placeBits   = 20
	maxPlaces   = 1 << placeBits
	// wholeIndex is the size up to which an index is always read whole, and maxWindows the reads that are worth making instead.
	wholeIndex = 128 << 10
	maxWindows = 16
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A key is a hash of an id. Its last bit is clear for the row that brings in the message with that id, and set for any other mention.
func arrivalKey(id string) uint64 { return xxh3.HashString(id) >> placeBits &^ 1 }
func mentionKey(id string) uint64 { return arrivalKey(id) | 1 }

// anyReplay stands for every replayed row, as if it were their id.
const anyReplay = "\x00replayed"

func (r *brief) aliases() [4]string {
	return [...]string{r.CorrelationID, r.TraceID, r.OwnID, r.ReplayOf}
}

// keysOf returns the keys of a row group, ascending. An arrival stands in for the mentions of its id.
func keysOf(count int, at func(int) *brief) []uint64 {
	keys := make([]uint64, 0, count)
	for i := range count {
		r := at(i)
		if r.isArrival() {
			keys = append(keys, arrivalKey(r.MessageID))
		} else {
			keys = append(keys, mentionKey(r.MessageID))
		}
		for _, alias := range r.aliases() {
			if alias != "" {
				keys = append(keys, mentionKey(alias))
			}
		}
		if r.Event == Replayed {
			keys = append(keys, mentionKey(anyReplay))
		}
	}
	slices.Sort(keys)
	return slices.Clone(slices.CompactFunc(keys, func(a, b uint64) bool { return a|1 == b|1 }))
}

// place is a row group.
type place struct {
	File  state.Position
	Group int
}

func (p place) compare(other place) int {
	if order := p.File.Compare(other.File); order != 0 {
		return order
	}
	return p.Group - other.Group
}

// hit says that a place has a key.
type hit struct {
	Key uint64
	place
}

// postings is what an index holds.
type postings struct {
	entries []uint64
	places  []place
}

// postingsOf returns those of one file, given the keys of each of its groups.
func postingsOf(first state.Position, groups [][]uint64) *postings {
	p := new(postings)
	for group, keys := range groups {
		for _, key := range keys {
			p.entries = append(p.entries, key<<placeBits|uint64(group))
		}
		p.places = append(p.places, place{first, group})
	}
	slices.Sort(p.entries)
	return p
}

// absorb adds another's entries, after which they must be sorted.
func (p *postings) absorb(other *postings) {
	for _, entry := range other.entries {
		p.entries = append(p.entries, entry+uint64(len(p.places)))
	}
	p.places = append(p.places, other.places...)
}

func (p *postings) find(keys []uint64) (hits []hit) {
	for _, key := range keys {
		at, _ := slices.BinarySearch(p.entries, key<<placeBits)
		for ; at < len(p.entries) && p.entries[at]>>placeBits == key; at++ {
			if ordinal := int(p.entries[at] % maxPlaces); ordinal < len(p.places) {
				hits = append(hits, hit{key, p.places[ordinal]})
			}
		}
	}
	return hits
}

func (p *postings) encode() []byte {
	b := append(make([]byte, 0, index{entries: len(p.entries)}.placesAt()+int64(16*len(p.places)+16)), indexMagic...)
	seal := func(from int) { b = binary.BigEndian.AppendUint32(b, crc32.Checksum(b[from:], castagnoli)) }
	for page := range slices.Chunk(p.entries, pageEntries) {
		from := len(b)
		for _, entry := range page {
			b = binary.BigEndian.AppendUint64(b, entry)
		}
		seal(from)
	}
	from := len(b)
	b = state.AppendUints(b, uint64(len(p.places)))
	for _, at := range p.places {
		b = state.AppendUints(b, at.File.Epoch, at.File.Segment, at.File.Row, uint64(at.Group))
	}
	seal(from)
	return b
}

// index covers the files that start from first up to last.
type index struct {
	first, last state.Position
	entries     int
	size        int64
}

func (ix index) key() string {
	return fmt.Sprintf("%s%s_%s_%d", indexPrefix, formatPosition(ix.first), formatPosition(ix.last), ix.entries)
}

func parseIndex(o objstore.Object) (index, bool) {
	ix, fields := index{size: o.Size}, strings.Split(strings.TrimPrefix(o.Key, indexPrefix), "_")
	if len(fields) == 3 {
		ix.first, _ = parsePosition(fields[0])
		ix.last, _ = parsePosition(fields[1])
		entries, _ := strconv.ParseUint(fields[2], 10, 31)
		ix.entries = int(entries)
	}
	return ix, ix.key() == o.Key
}

// writeIndex takes an index that is there already as just as good.
func writeIndex(ctx context.Context, store objstore.Store, first, last state.Position, p *postings) (index, error) {
	data := p.encode()
	ix := index{first, last, len(p.entries), int64(len(data))}
	if err := create(ctx, store, ix.key(), data); err != nil && !errors.Is(err, objstore.ErrExists) {
		return ix, err
	}
	return ix, nil
}

func (ix index) pages() int { return (ix.entries + pageEntries - 1) / pageEntries }

func (ix index) pageAt(page int) int64 {
	return min(int64(len(indexMagic)+page*pageBytes), ix.placesAt())
}

func (ix index) placesAt() int64 { return int64(len(indexMagic) + 8*ix.entries + 4*ix.pages()) }

var errChecksum = errors.New("a checksum does not match")

func unseal(part []byte) ([]byte, bool) {
	end := len(part) - 4
	if end < 0 || crc32.Checksum(part[:end], castagnoli) != binary.BigEndian.Uint32(part[end:]) {
		return nil, false
	}
	return part[:end], true
}

func (ix index) decodePages(data []byte) ([]uint64, error) {
	entries := make([]uint64, 0, len(data)/8)
	for page := range slices.Chunk(data, pageBytes) {
		page, sound := unseal(page)
		if !sound || len(page)%8 != 0 {
			return nil, &DamageError{ix.key(), errChecksum}
		}
		for ; len(page) > 0; page = page[8:] {
			entries = append(entries, binary.BigEndian.Uint64(page))
		}
	}
	return entries, nil
}

func (ix index) decodePlaces(data []byte) (places []place, err error) {
	data, _ = unseal(data)
	d := state.NewDecoder(data)
	for range d.Count() {
		places = append(places, place{state.Position{Epoch: d.Uint(), Segment: d.Uint(), Row: d.Uint()}, int(d.Uint() % maxPlaces)})
	}
	if d.Close() != nil {
		return nil, &DamageError{ix.key(), errChecksum}
	}
	return places, nil
}

func (ix index) decode(data []byte) (p *postings, err error) {
	if int64(len(data)) < ix.placesAt() || !strings.HasPrefix(string(data[:len(indexMagic)]), indexMagic) {
		return nil, &DamageError{ix.key(), errors.New("it is cut short, or no index that this release reads")}
	}
	p = new(postings)
	if p.entries, err = ix.decodePages(data[len(indexMagic):ix.placesAt()]); err == nil {
		p.places, err = ix.decodePlaces(data[ix.placesAt():])
	}
	return p, err
}

func (ix index) read(ctx context.Context, store objstore.Store) (*postings, error) {
	data, err := get(ctx, store, ix.key())
	if err != nil {
		return nil, err
	}
	return ix.decode(data)
}

// window is the pages from one up to another, and the keys that they should have.
type window struct {
	from, to int
	keys     []uint64
}

// windows returns where to look for keys that ascend, or nil if the whole index had better be read.
func (ix index) windows(keys []uint64) (windows []window) {
	if ix.size <= wholeIndex || ix.size < ix.placesAt() {
		return nil
	}
	slack := 3*int(math.Sqrt(float64(ix.entries))) + pageEntries // six standard deviations
	for _, key := range keys {
		at, _ := bits.Mul64(key<<placeBits, uint64(ix.entries))
		from, to := max(0, int(at)-slack)/pageEntries, min(ix.pages(), (int(at)+slack)/pageEntries+1)
		if n := len(windows); n == 0 || from > windows[n-1].to {
			windows = append(windows, window{from: from})
		}
		last := &windows[len(windows)-1]
		if last.to, last.keys = to, append(last.keys, key); len(windows) > maxWindows || last.to-last.from > ix.pages()/2 {
			return nil
		}
	}
	return windows
}

var errOutside = errors.New("a key lies outside its window")

// probe returns the part of the index that has the windows' keys.
func (ix index) probe(ctx context.Context, store objstore.Store, windows []window) (*postings, error) {
	read := func(from, to int64) ([]byte, error) {
		data, err := getRange(ctx, store, ix.key(), from, to-from)
		if errors.Is(err, objstore.ErrShort) {
			err = &DamageError{ix.key(), err}
		}
		return data, err
	}
	var reads errgroup.Group
	found := make([][]uint64, len(windows))
	for i, w := range windows {
		reads.Go(func() error {
			data, err := read(ix.pageAt(w.from), ix.pageAt(w.to))
			if err != nil {
				return err
			}
			entries, err := ix.decodePages(data)
			if err != nil {
				return err
			}
			if w.from > 0 && entries[0]>>placeBits >= w.keys[0] || w.to < ix.pages() && entries[len(entries)-1]>>placeBits <= w.keys[len(w.keys)-1] {
				return errOutside
			}
			found[i] = slices.DeleteFunc(entries, func(entry uint64) bool {
				_, wanted := slices.BinarySearch(w.keys, entry>>placeBits)
				return !wanted
			})
			return nil
		})
	}
	err := reads.Wait()
	p := &postings{entries: slices.Concat(found...)}
	if err != nil || len(p.entries) == 0 {
		return p, err
	}
	data, err := read(ix.placesAt(), ix.size)
	if err == nil {
		p.places, err = ix.decodePlaces(data)
	}
	return p, err
}

// scanKeys makes the postings of a file from its rows. It leaves out the groups that are damaged, and says so.
func scanKeys(ctx context.Context, store objstore.Store, f file) (_ *postings, damage error) {
	t, err := openStored(ctx, store, f)
	if err != nil {
		return new(postings), err
	}
	groups := make([][]uint64, t.groups())
	for group := range groups {
		rows, err := t.read(group, false)
		if isDamage(err) {
			damage = err
		} else if err != nil {
			return new(postings), err
		}
		groups[group] = keysOf(len(rows), func(i int) *brief { return &rows[i].brief })
	}
	return postingsOf(f.first, groups), damage
}
