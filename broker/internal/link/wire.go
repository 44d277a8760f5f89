package link

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/weirmq/weirmq/broker/internal/standby"
)

// Between peers, the link is a stream of frames:
//
//	kind (1) | size of the payload (4, big-endian) | payload
//
// TLS guards the bytes, so there is no checksum. The layout of a frame and of a
// note never changes, so that any two versions can tell each other theirs.
const (
	heartBeatFrame byte = iota // empty; both ends forget the recent messages
	noteFrame                  // whatever the cluster says beside the link
	commandsFrame              // commands, one after another
	eventsFrame                // an epoch, then events, one after another
	resumeFrame                // a Resume, whose batch is all commands up to…
	resumedFrame               // …this empty frame
	shipmentFrame              // to the standby: three tickets, then the packed batches
	heldFrame                  // from the standby: a ticket

	frameHeader = 5
)

// Version stays as it is, so that releases can share a cluster. What they add is among the Features.
const Version = 1

const (
	// frameTarget is where a batch is cut, so that the other end can start on it.
	frameTarget = 128 << 10
	// maxFrame has room for the largest single command or delivery.
	maxFrame = 1 << 30
	// maxResume bounds a link's first batch, which cannot be cut.
	maxResume = 4 << 30
	// keptBuffer is the largest buffer that is used again.
	keptBuffer = 1 << 20
)

// Frame is one thing that crosses between peers. One of its fields besides Bytes is set.
type Frame struct {
	Commands *Commands
	Events   *Events
	Note     []byte
	Shipment *standby.Shipment
	Mirrored uint64 // the standby holds the batches up to this
	// Bytes is, of a frame that was read, its size on the wire.
	Bytes int64
}

// Writer encodes one direction of a link. It may join batches of commands and
// cut any batch in two, except that one with a Resume arrives as it was written.
type Writer struct {
	to    io.Writer
	coder coder
	open  int // where the unfinished frame starts, or -1
	err   error

	packer standby.Packer
	agreed atomic.Uint32
}

// NewWriter returns a writer that buffers until Flush.
func NewWriter(to io.Writer) *Writer { return &Writer{to: to, open: -1} }

// Agree sets the features of later frames. Unlike the other methods, it may be called from any goroutine.
func (w *Writer) Agree(features Features) { w.agreed.Store(uint32(features)) }

// Write encodes a frame. Flush reports its failure.
func (w *Writer) Write(f Frame) {
	w.coder.agreed = Features(w.agreed.Load())
	switch {
	case f.Commands != nil:
		w.writeCommands(f.Commands)
	case f.Events != nil:
		w.writeEvents(f.Events)
	case f.Shipment != nil:
		w.begin(shipmentFrame)
		w.coder.shipment(f.Shipment)
		w.coder.b = append(w.coder.b, w.packer.Pack(f.Shipment)...)
	case f.Mirrored > 0:
		w.begin(heldFrame)
		unsigned(&w.coder, &f.Mirrored)
	default:
		w.begin(noteFrame)
		w.coder.b = append(w.coder.b, f.Note...)
	}
}

// HeartBeat shows that an idle link is alive, and lets go of the messages that crossed it.
func (w *Writer) HeartBeat() {
	w.begin(heartBeatFrame)
	w.coder.recent = recent{}
}

// Flush writes what is buffered. After an error, the writer is of no more use.
func (w *Writer) Flush() error {
	w.finish()
	if w.err == nil && len(w.coder.b) > 0 {
		_, w.err = w.to.Write(w.coder.b)
	}
	w.coder.b = reuse(w.coder.b)
	return w.err
}

func (w *Writer) writeCommands(batch *Commands) {
	if batch.Resume != nil {
		w.begin(resumeFrame)
		w.coder.resume(batch.Resume)
	}
	for _, command := range batch.List {
		if w.open < 0 || w.coder.b[w.open] != commandsFrame || w.full() {
			w.begin(commandsFrame)
		}
		w.coder.writeCommand(command)
	}
	if batch.Resume != nil {
		w.begin(resumedFrame)
	}
}

func (w *Writer) writeEvents(batch *Events) {
	c := &w.coder
	begin := func() {
		w.begin(eventsFrame)
		unsigned(c, &batch.Epoch)
	}
	next := func(tag byte) {
		if w.full() {
			begin()
		}
		c.b = append(c.b, tag)
	}
	begin()
	if c.agreed.Has(Forfeits) {
		for i := range batch.Forfeits {
			next(forfeitEvent)
			c.forfeit(&batch.Forfeits[i])
		}
	}
	for i := range batch.Results {
		r := &batch.Results[i]
		if !r.isBare() {
			next(resultEvent)
			c.result(r)
			continue
		}
		if i > 0 && !batch.Results[i-1].isBare() {
			begin() // a reader of the first release takes a frame's bare results ahead of its others
		}
		next(doneEvent)
		unsigned(c, &r.Seq)
	}
	for i := range batch.Deliveries {
		next(deliveryEvent)
		c.delivery(&batch.Deliveries[i])
	}
	for i := range batch.Evictions {
		next(evictionEvent)
		c.eviction(&batch.Evictions[i])
	}
	if batch.HandedOver {
		next(handedOverEvent)
	}
}

func (w *Writer) full() bool { return len(w.coder.b) >= frameTarget }

func (w *Writer) begin(kind byte) {
	if w.finish(); w.full() {
		_ = w.Flush() // kept for the caller's Flush
	}
	w.open = len(w.coder.b)
	w.coder.b = append(w.coder.b, kind, 0, 0, 0, 0)
}

func (w *Writer) finish() {
	if w.open < 0 {
		return
	}
	size := len(w.coder.b) - w.open - frameHeader
	binary.BigEndian.PutUint32(w.coder.b[w.open+1:], uint32(size))
	w.open = -1
	switch {
	case w.err != nil:
	case size > maxFrame:
		w.err = errFrameSize(int64(size))
	default:
		w.err = w.coder.err
	}
}

func errFrameSize(size int64) error {
	return fmt.Errorf("a frame of %d bytes is over the peer link's limit of %d", size, maxFrame)
}

func reuse(buffer []byte) []byte {
	if cap(buffer) > keptBuffer {
		return nil
	}
	return buffer[:0]
}

// Reader decodes what a Writer wrote.
type Reader struct {
	from   io.Reader
	coder  coder
	header [frameHeader]byte
	buffer []byte
	// A frame's items gather here, so that its own lists are allocated once.
	commands   []Command
	results    []Result
	deliveries []Delivery
}

// drain moves the items to the end of a list.
func drain[T any](list []T, items *[]T) []T {
	list = append(list, *items...)
	clear(*items)
	*items = (*items)[:0]
	return list
}

// NewReader returns a reader that does not read ahead.
func NewReader(from io.Reader) *Reader { return &Reader{from: from, coder: coder{reading: true}} }

// Agree sets the features of later frames.
func (r *Reader) Agree(features Features) { r.coder.agreed = features }

// Read returns the next frame other than a heart-beat. It is the caller's to keep.
func (r *Reader) Read() (Frame, error) {
	var f Frame
	for c := &r.coder; ; {
		kind, err := r.fill()
		if err != nil {
			return Frame{}, err
		}
		f.Bytes += frameHeader + int64(len(c.b))
		resuming := f.Commands != nil
		switch {
		case kind == commandsFrame:
			if !resuming {
				f.Commands = new(Commands)
			}
			for len(c.b) > 0 {
				r.commands = append(r.commands, c.readCommand())
			}
			f.Commands.List = drain(f.Commands.List, &r.commands)
		case resuming && kind == resumedFrame:
			resuming = false
		case resuming:
			c.fail()
		case kind == resumeFrame:
			f.Commands, resuming = &Commands{Resume: new(Resume)}, true
			c.resume(f.Commands.Resume)
		case kind == eventsFrame:
			f.Events = r.readEvents()
		case kind == shipmentFrame:
			f.Shipment = new(standby.Shipment)
			c.shipment(f.Shipment)
			f.Shipment.Packed, c.b = bytes.Clone(c.b), nil
		case kind == heldFrame:
			unsigned(c, &f.Mirrored)
		case kind == noteFrame:
			f.Note, c.b = append([]byte{}, c.b...), nil
		case kind == heartBeatFrame:
			c.recent, f.Bytes = recent{}, 0
		default:
			c.fail()
		}
		switch {
		case c.err != nil || len(c.b) > 0:
			return Frame{}, fmt.Errorf("a frame of kind %d on the peer link is %w", kind, errMalformed)
		case f.Bytes > maxResume:
			return Frame{}, fmt.Errorf("the unconfirmed commands are over the peer link's limit of %d bytes", int64(maxResume))
		}
		if c.b = nil; !resuming && kind != heartBeatFrame {
			return f, nil
		}
	}
}

// fill reads the next frame's payload into the coder.
func (r *Reader) fill() (kind byte, err error) {
	if _, err := io.ReadFull(r.from, r.header[:]); err != nil {
		return 0, err
	}
	size := binary.BigEndian.Uint32(r.header[1:])
	if size > maxFrame {
		return 0, errFrameSize(int64(size))
	}
	// The buffer grows with what has come, not with what the header promises.
	b := r.buffer
	for missing := int(size); missing > 0; missing = int(size) - len(b) {
		have, more := len(b), min(missing, max(2*frameTarget, 7*len(b)))
		b = slices.Grow(b, more)[:have+more]
		if _, err := io.ReadFull(r.from, b[have:]); err != nil {
			return 0, err
		}
	}
	r.coder.b, r.buffer = b, reuse(b)
	return r.header[0], nil
}
