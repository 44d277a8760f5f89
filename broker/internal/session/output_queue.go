package session

import "sync"

// outputQueue holds outputs in the order that they came. Its blocks are pooled,
// so an idle session keeps none and a busy one allocates none. The zero value is empty.
type outputQueue struct {
	first, last *outputBlock
	length      int
}

type outputBlock struct {
	outputs  [16]Output
	from, to int
	next     *outputBlock
}

var outputBlocks = sync.Pool{New: func() any { return new(outputBlock) }}

func (q *outputQueue) push(o Output) {
	switch {
	case q.first == nil:
		q.first = outputBlocks.Get().(*outputBlock)
		q.last = q.first
	case q.last.to == len(q.last.outputs):
		q.last.next = outputBlocks.Get().(*outputBlock)
		q.last = q.last.next
	}
	q.last.outputs[q.last.to] = o
	q.last.to++
	q.length++
}

// pop takes the oldest output of a queue that is not empty.
func (q *outputQueue) pop() (o Output) {
	b := q.first
	o, b.outputs[b.from] = b.outputs[b.from], Output{}
	q.length--
	if b.from++; b.from == b.to {
		if q.first = b.next; q.first == nil {
			q.last = nil
		}
		b.from, b.to, b.next = 0, 0, nil
		outputBlocks.Put(b)
	}
	return o
}
