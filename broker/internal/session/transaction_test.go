package session

import (
	"slices"
	"testing"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

func TestTheShardHearsWhatOpenTransactionsTakeBeyondTheirShare(t *testing.T) {
	const mib = 1 << 20
	h := NewHub(Options{Memory: 2 * mib, Config: config.Default})
	var told []int64
	h.Attach(1, func(batch link.Commands) {
		if batch.Resume == nil {
			told = append(told, batch.Overdraft/mib)
		}
	})
	s := h.Open()
	s.connect = new(link.Connect)
	tx, err := s.Begin()
	for i := 0; i < 4 && err == nil; i++ {
		err = s.Add(tx, &segment.Message{Body: make([]byte, mib)})
		s.Flush()
	}
	if err != nil {
		t.Fatal(err)
	}
	s.Rollback(tx, nil)
	if s.Flush(); !slices.Equal(told, []int64{1, 2, 0}) {
		t.Errorf("the shard was told of %v MiB", told)
	}
}
