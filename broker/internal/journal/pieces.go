package journal

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"math/bits"
	"strings"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/objstore"
)

const (
	piecePrefix   = shardPrefix + "pieces/"
	manifestMagic = "WMQM"
	piecesFormat  = 2

	leastPiece     = 4 << 10
	parallelPieces = 8
	// manifestReach is more than any manifest's size, so a range that ends beyond it is never in one.
	manifestReach  = 256
	knownManifests = 4096
)

// piecewise is a store that takes objects of any size. One that the store refuses as too
// large is written in pieces, and then its key is created with a manifest of those.
//
// The key decides as it always does, so the rule of doubt holds: whether the object itself
// or its manifest lands there, early or late, the key reads as the same bytes.
type piecewise struct {
	objstore.Store
	// permit comes before the first piece, since older releases cannot read them. It is nil where nothing large is written.
	permit func(context.Context) error
	log    *slog.Logger

	limit     atomic.Int64 // the size of a piece; 0 until the store has refused an object
	named     atomic.Int64 // the limit that was last logged
	inUse     atomic.Bool  // pieces may be in the store
	manifests *lru.Cache[string, manifest]
}

// manifest stands at the key of an object that is in pieces. Their keys hold its digest, so no two contents share one.
type manifest struct {
	Size   int64  `json:"size"`
	Piece  int64  `json:"piece"`
	Digest string `json:"digest"`
}

func inPieces(store objstore.Store) *piecewise {
	manifests, _ := lru.New[string, manifest](knownManifests) // the size is valid
	return &piecewise{Store: store, manifests: manifests}
}

func (j *Journal) permitPieces(raiseFormat func(context.Context, int) error) func(context.Context) error {
	if raiseFormat == nil {
		raiseFormat = j.RaiseFormat
	}
	var raised atomic.Bool
	return func(ctx context.Context) error {
		if j.claim.Format < piecesFormat && !raised.Load() {
			if err := raiseFormat(ctx, piecesFormat); err != nil {
				return err
			}
			raised.Store(true)
		}
		return nil
	}
}

func (m manifest) pieceKey(key string, n int64) string {
	return fmt.Sprintf("%s%s/%s-%d-%d", piecePrefix, strings.TrimPrefix(key, shardPrefix), m.Digest, m.Piece, n)
}

// wholeOf returns the key of the object that a piece belongs to.
func wholeOf(key string) (string, bool) {
	name, isPiece := strings.CutPrefix(key, piecePrefix)
	return shardPrefix + name[:max(0, strings.LastIndexByte(name, '/'))], isPiece
}

// fits reports whether so many bytes are likely to go in one request, with their index.
func (p *piecewise) fits(size int) bool {
	limit := p.limit.Load()
	return limit == 0 || int64(size) <= limit-limit/8
}

// learn lowers the limit to the power of two below a size that was refused, and reports whether that is of any use.
func (p *piecewise) learn(refused int64) bool {
	lower := int64(1) << bits.Len64(uint64(max(refused, 1)-1)) / 2
	if lower < leastPiece {
		return false
	}
	for limit := p.limit.Load(); (limit == 0 || lower < limit) && !p.limit.CompareAndSwap(limit, lower); {
		limit = p.limit.Load()
	}
	return true
}

func (p *piecewise) Create(ctx context.Context, key string, data []byte) (version string, err error) {
	for {
		size, limit := int64(len(data)), p.limit.Load()
		if limit == 0 || size <= limit {
			version, err = p.Store.Create(ctx, key, data)
		} else {
			size = limit
			version, err = p.createInPieces(ctx, key, data, limit)
		}
		if !errors.Is(err, objstore.ErrTooLarge) || p.permit == nil || !p.learn(size) {
			return version, err
		}
	}
}

func (p *piecewise) createInPieces(ctx context.Context, key string, data []byte, size int64) (string, error) {
	if err := p.permit(ctx); err != nil {
		return "", fmt.Errorf("create %q: its %d bytes are more than the store takes at once, and cannot be written in pieces: %w", key, len(data), err)
	}
	p.inUse.Store(true)
	digest := sha256.Sum256(data)
	m := manifest{Size: int64(len(data)), Piece: size, Digest: fmt.Sprintf("%x", digest[:12])}
	write := func(ctx context.Context, n int64) error {
		if _, err := p.Store.Create(ctx, m.pieceKey(key, n), data[n*size:min(m.Size, (n+1)*size)]); !errors.Is(err, objstore.ErrExists) {
			return err
		}
		return nil
	}
	first := int64(0)
	if p.named.Load() != size { // one piece tries a new limit out
		if err := write(ctx, 0); err != nil {
			return "", err
		}
		if first = 1; p.named.Swap(size) != size {
			p.log.Warn("the store, or a proxy before it, refuses large requests, so large objects are written in pieces, which is slower; "+
				"raise its limit, which in nginx is client_max_body_size", "limit_at_least", size, "limit_below", 2*size)
		}
	}
	if err := eachPiece(ctx, first, (m.Size-1)/size, write); err != nil {
		return "", err
	}
	return p.Store.Create(ctx, key, wrapJSON(manifestMagic, piecesFormat, m))
}

func eachPiece(ctx context.Context, first, last int64, do func(context.Context, int64) error) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(parallelPieces)
	for n := first; n <= last; n++ {
		calls.Go(func() error { return do(ctx, n) })
	}
	return calls.Wait()
}

func (p *piecewise) Get(ctx context.Context, key string) ([]byte, string, error) {
	data, version, err := p.Store.Get(ctx, key)
	m, isManifest := p.recognize(key, data)
	if !isManifest {
		return data, version, err
	}
	data, err = p.read(ctx, key, m, 0, m.Size)
	if errors.Is(err, objstore.ErrNotFound) || errors.Is(err, objstore.ErrShort) {
		err = &DamageError{key, fmt.Errorf("one of its pieces is missing or cut short: %s", err.Error())}
	}
	return data, version, err
}

// recognize takes a damaged manifest for an object, which its reader then finds to be damaged.
func (p *piecewise) recognize(key string, data []byte) (m manifest, ok bool) {
	if !bytes.HasPrefix(data, []byte(manifestMagic)) || unwrapJSON(manifestMagic, data, &m) != nil || m.Piece < leastPiece || m.Size <= 0 {
		return m, false
	}
	p.manifests.Add(key, m)
	return m, true
}

func (p *piecewise) GetRange(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	if m, known := p.manifests.Get(key); known {
		return p.read(ctx, key, m, offset, length)
	}
	from := offset
	if offset+length <= manifestReach {
		from = 0 // to see the magic
	}
	data, err := p.Store.GetRange(ctx, key, from, offset+length-from)
	if !errors.Is(err, objstore.ErrShort) && (from > 0 || !bytes.HasPrefix(data, []byte(manifestMagic))) {
		return data[min(offset-from, int64(len(data))):], err
	}
	if data, _, err = p.Store.Get(ctx, key); err != nil {
		return nil, err
	}
	if m, isManifest := p.recognize(key, data); isManifest {
		return p.read(ctx, key, m, offset, length)
	}
	return nil, fmt.Errorf("get range %q: %w", key, objstore.ErrShort)
}

func (p *piecewise) read(ctx context.Context, key string, m manifest, offset, length int64) ([]byte, error) {
	end := offset + length
	if end > m.Size {
		return nil, fmt.Errorf("get range %q: %w", key, objstore.ErrShort)
	}
	data := make([]byte, length)
	return data, eachPiece(ctx, offset/m.Piece, (end-1)/m.Piece, func(ctx context.Context, n int64) error {
		from, to := max(offset, n*m.Piece), min(end, (n+1)*m.Piece)
		some, err := p.Store.GetRange(ctx, m.pieceKey(key, n), from-n*m.Piece, to-from)
		copy(data[from-offset:], some)
		return err
	})
}
