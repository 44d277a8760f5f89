package journal

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
)

// Options is what an instance tells the journal about itself.
type Options struct {
	Instance, Address string
	// CommitInterval is the least time between the starts of segments that are not full.
	CommitInterval time.Duration
	// StandbyInterval is how long a batch waits for its segment while the standby confirms.
	StandbyInterval time.Duration
	// Tail returns what this instance, if head names it as an epoch's standby, holds after a batch.
	Tail func(epoch, after uint64) ([]*state.Batch, error)
	// Memory is the shard's. The cache, reads and compaction take their shares by it.
	Memory int64
	// FullAt is when this instance last gave up an epoch because the store was full.
	FullAt time.Time

	// Each of these may be nil.
	RaiseFormat func(ctx context.Context, format int) error // in place of the journal's own, which asks no other instance
	Logger      *slog.Logger
	Tracer      trace.Tracer
	Meter       metric.Meter
	Yield       func(task string, number uint64) // lets a simulation run the journal's goroutines one at a time
}

const defaultMemory = 48 << 20

// Journal is one epoch of ownership. Its work is shared among goroutines: the
// committer writes the log, the pager writes page-outs, the watcher reads and
// writes head, the keeper checkpoints, collects and compacts, and each read has its own.
type Journal struct {
	claim  Head // as we first wrote it
	bucket *bucket
	// The bucket writes through these two.
	pieces *piecewise
	space  *space
	memory int64
	log    *slog.Logger
	tracer trace.Tracer
	yield  func(task string, number uint64)

	ctx     context.Context // ends when the journal stops, and says why
	stop    context.CancelCauseFunc
	workers sync.WaitGroup

	outbox    *outbox
	committer *committer
	pageOuts  *mailbox[pageOut]
	watcher   *watcher
	keeper    *keeper
	fetcher   *fetcher
	scale     scale
	feed      atomic.Pointer[feed] // set while the history follows the log
	maxTail   atomic.Int64         // how many bytes a standby may confirm ahead of the bucket; 0 once head names none

	mu         sync.Mutex // guards the rest, and is never held across a request
	image      *image
	retired    []objectID // left the catalogue since the last checkpoint began
	nextPacked uint64
	unlogged   map[uint64]bool // packed objects that are begun, and not yet in the log
	usage      state.Usage     // as last reported
}

func newJournal(store objstore.Store, options Options) *Journal {
	j := &Journal{
		log:      cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		tracer:   cmp.Or[trace.Tracer](options.Tracer, tracenoop.Tracer{}),
		memory:   cmp.Or(options.Memory, defaultMemory),
		outbox:   newOutbox(),
		pageOuts: newMailbox[pageOut](),
		unlogged: map[uint64]bool{},
	}
	if j.yield = options.Yield; j.yield == nil {
		j.yield = func(string, uint64) {}
	}
	j.ctx, j.stop = context.WithCancelCause(context.Background())
	j.space = newSpace(j, store, options)
	j.pieces = inPieces(j.space)
	j.pieces.log, j.pieces.permit = j.log, j.permitPieces(options.RaiseFormat)
	j.bucket = &bucket{store: j.pieces, health: &health{report: j.reportTrouble}}
	j.committer = newCommitter(j, pace{interval: options.CommitInterval, standbyInterval: options.StandbyInterval}, cmp.Or[metric.Meter](options.Meter, metricnoop.Meter{}))
	j.watcher, j.keeper, j.fetcher = newWatcher(j), newKeeper(j), newFetcher(j.bucket, j.memory)
	return j
}

// Epoch returns the epoch that this journal writes.
func (j *Journal) Epoch() uint64 { return j.claim.Epoch }

// Append hands over a batch, which must not change afterwards. It never blocks.
func (j *Journal) Append(batch *state.Batch) {
	if j.ctx.Err() != nil {
		return
	}
	// The committer hears first, so a packed object is never logged before the gains that need it.
	j.committer.inbox.put(batchSubmission(batch))
	if len(batch.PageOut) > 0 {
		j.pageOuts.put(pageOut{batch.Ticket, batch.PageOut, batch.Records})
	}
}

// Read asks for a [state.Page]. It never blocks.
func (j *Journal) Read(read state.Read) {
	if j.ctx.Err() == nil {
		j.committer.inbox.put(&submission{read: &read})
	}
}

// Events yields what the journal has to say. It may be read slowly, and is never closed.
func (j *Journal) Events() <-chan Event { return j.outbox.events }

// RaiseFormat returns once head asks for at least a format.
func (j *Journal) RaiseFormat(ctx context.Context, format int) error {
	if err := checkFormat(format); err != nil {
		return err
	}
	return j.watcher.amend(ctx, &amendment{apply: func(h *Head) { h.Format = max(h.Format, format) }})
}

// Release commits all that was appended, checkpoints, and marks head as
// released, so that a peer can take over at once. Then, or on failure, the journal stops.
func (j *Journal) Release(ctx context.Context) error {
	defer j.Abandon()
	defer context.AfterFunc(ctx, func() { j.stop(context.Cause(ctx)) })()
	j.keeper.halt()
	// The segment of its own gives the checkpoint a key that no interrupted one has used.
	if err := j.committer.submit(j.ctx, &submission{forced: true, afterPageOuts: true}); err != nil {
		return err
	}
	return j.keeper.finish(j.ctx)
}

// Abandon stops the journal and writes nothing more.
func (j *Journal) Abandon() {
	j.stop(errStopped)
	j.workers.Wait()
}

// forwardEvents runs as long as the journal does, and has the last word.
func (j *Journal) forwardEvents() {
	j.outbox.forward(j.ctx)
	var last Event
	if cause := context.Cause(j.ctx); errors.Is(cause, ErrFenced) || errors.Is(cause, objstore.ErrFull) {
		last = Fenced{cause}
	}
	j.outbox.close(last)
}

func (j *Journal) reportTrouble(err error) {
	switch {
	case j.ctx.Err() != nil:
		return
	case err != nil:
		j.log.Warn("the store keeps failing; sends and deliveries wait for it", "error", err)
	default:
		j.log.Info("the store works again")
	}
	j.outbox.send(Trouble{err})
}

// reportUsage tells the shard what is stored, if that has changed by at least so many bytes. The caller holds mu.
func (j *Journal) reportUsage(threshold int64) {
	if j.image == nil {
		return
	}
	if j.usage.Capacity == unknownCapacity {
		j.usage.Capacity, threshold = max(1, j.image.bytes), 0
	}
	if change := j.image.bytes - j.usage.StoredBytes; max(change, -change) >= threshold {
		j.usage.StoredBytes = j.image.bytes
		j.outbox.send(j.usage)
		signal(j.space.wake)
	}
}

// confirmDamage returns ErrFenced in place of damage that a later owner's collection explains.
func (j *Journal) confirmDamage(ctx context.Context, damage error) error {
	head, err := j.bucket.head(ctx)
	if err != nil {
		return err
	}
	if head.Epoch != 0 && !head.sameOwner(j.claim) {
		j.stop(fencedBy(head))
		return fencedBy(head)
	}
	return damage
}

func endSpan(span trace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
}
