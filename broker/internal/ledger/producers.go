package ledger

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// producers remembers the highest sequence accepted from each of the latest
// fault-tolerant producers, so that a send repeated after a reconnect is stored once.
type producers struct {
	recent   *simplelru.LRU[string, *state.Produced]
	unlogged map[string]*state.Produced
}

func (p *producers) restore(recovered *state.State) {
	p.unlogged = map[string]*state.Produced{}
	p.recent, _ = simplelru.NewLRU(state.MaxProducers, func(name string, _ *state.Produced) { delete(p.unlogged, name) }) // the size is valid
	for produced := range recovered.ProducersByAge() {
		p.recent.Add(produced.Producer, &produced)
	}
}

// HasAccepted reports whether the message with this id, or a later one of its producer, has been noted.
func (l *Ledger) HasAccepted(id segment.MessageID) bool {
	high, known := l.producers.recent.Peek(id.Producer)
	return known && id.Sequence <= high.Sequence
}

// NoteAccepted remembers a message's id. That is logged with the next batch that has an outcome, as the message's own has.
func (l *Ledger) NoteAccepted(id segment.MessageID) {
	p := &l.producers
	high, known := p.recent.Get(id.Producer)
	if !known {
		high = &state.Produced{Producer: strings.Clone(id.Producer), Sequence: id.Sequence} // or it would keep the message alive
		p.recent.Add(high.Producer, high)
	}
	high.Sequence, p.unlogged[high.Producer] = max(high.Sequence, id.Sequence), high
}

// LogAccepted is NoteAccepted as an outcome by itself, unless the id is known.
func (l *Ledger) LogAccepted(id segment.MessageID) {
	if !l.HasAccepted(id) {
		l.NoteAccepted(id)
		l.writes++
	}
}

func (p *producers) log(l *Ledger) {
	if len(p.unlogged) > 0 {
		for _, name := range slices.Sorted(maps.Keys(p.unlogged)) {
			l.Record(*p.unlogged[name])
		}
		clear(p.unlogged)
	}
}
