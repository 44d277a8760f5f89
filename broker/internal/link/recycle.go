package link

import "sync"

// Every turn of a busy shard makes lists of results and deliveries, which would be much of its garbage.
var (
	spareResults    spares[Result]
	spareDeliveries spares[Delivery]
)

type spares[T any] struct{ pool sync.Pool }

func (s *spares[T]) get() []T {
	if list, ok := s.pool.Get().(*[]T); ok {
		return *list
	}
	return nil
}

func (s *spares[T]) put(list []T) {
	if cap(list) > 0 {
		clear(list)
		empty := list[:0]
		s.pool.Put(&empty)
	}
}

// NewResults returns an empty list, which may have room from an earlier batch.
func NewResults() []Result { return spareResults.get() }

// NewDeliveries is NewResults for deliveries.
func NewDeliveries() []Delivery { return spareDeliveries.get() }

// Recycle is for the last user of a batch, and gives its lists to later ones.
func (e *Events) Recycle() {
	spareResults.put(e.Results)
	spareDeliveries.put(e.Deliveries)
	e.Results, e.Deliveries = nil, nil
}
