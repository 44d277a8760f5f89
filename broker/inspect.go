package broker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/weirmq/weirmq/broker/internal/history"
	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/objstore"
)

// ErrDeclined is what Repair returns if the loss is not accepted.
var ErrDeclined = journal.ErrDeclined

// Inspection is what a store holds, as an instance would find it after any repair.
type Inspection struct {
	// Owner is the latest instance to own the store. Released says that it stopped gracefully.
	Owner    string `json:"owner"`
	Released bool   `json:"released"`
	// Objects and Bytes count the objects that hold messages.
	Objects int   `json:"objects"`
	Bytes   int64 `json:"bytes"`

	// History is nil if the store has none.
	History *HistorySummary `json:"history,omitempty"`

	Holders []Holder `json:"holders"`
	Damage  []Damage `json:"damage"`
}

// HistorySummary is what the history has in a store.
type HistorySummary struct {
	Files  int   `json:"files"`
	Events int64 `json:"events"`
	Bytes  int64 `json:"bytes"`
	// Oldest and Newest are when its first and last file start.
	Oldest time.Time `json:"oldest"`
	Newest time.Time `json:"newest"`
}

// Holder is a queue, a durable subscription or anything else that keeps messages.
type Holder struct {
	Name     string `json:"name"`
	Messages uint64 `json:"messages"`
	// Bytes is an estimate of their stored size. A shared message counts for each holder.
	Bytes int64 `json:"bytes"`
}

// Damage is an object that cannot be read, and what it costs to go on without it.
type Damage struct {
	Key     string `json:"key"`
	Problem string `json:"problem"`
	Losses  []Loss `json:"losses"`
	// Unknown says what else may be lost. It is empty if Losses is all.
	Unknown string `json:"unknown,omitempty"`
	// History says what of the history is lost, if the object is one of its files.
	History string `json:"history,omitempty"`
}

// Loss is the messages that one holder loses.
type Loss struct {
	Holder   string `json:"holder"`
	Messages uint64 `json:"messages"`
	// IDs names those whose headers can still be read.
	IDs []string `json:"ids,omitempty"`
}

// Inspect reads and verifies every object that the store of o needs, and writes none.
func Inspect(ctx context.Context, o Options) (*Inspection, error) {
	store, name, err := o.openStore(ctx, objstore.OpenExisting)
	if err != nil {
		return nil, err
	}
	found, err := journal.Inspect(ctx, store)
	if err != nil {
		return nil, err
	}
	if found.Epoch == 0 && len(found.Damage) == 0 {
		return nil, fmt.Errorf("no broker has used %s; check the store's URL", name)
	}
	past, err := history.Inspect(ctx, store)
	if err != nil {
		return nil, err
	}
	return newInspection(found, past), nil
}

// Repair shows accept the damage in the store of o and, if that returns true,
// gives up what is lost so that instances can run again. No instance may be
// running. Without damage it neither calls accept nor changes any message.
func Repair(ctx context.Context, o Options, accept func(*Inspection) bool) error {
	if _, _, err := o.openStore(ctx, objstore.OpenExisting); err != nil {
		return err
	}
	store, _, err := o.openStore(ctx, objstore.Open)
	if err != nil {
		return err
	}
	repairer := journal.Options{Instance: "repair-" + newInstanceID(), Logger: cmp.Or(o.Logger, slog.Default())}
	past, err := history.Inspect(ctx, store)
	if err != nil {
		return err
	}
	accepted := false
	err = journal.Repair(ctx, store, repairer, func(found *journal.Report) bool {
		accepted = accept(newInspection(found, past))
		return accepted
	})
	if err != nil || len(past.Damage) == 0 {
		return err
	}
	if !accepted {
		found, err := journal.Inspect(ctx, store)
		if err != nil {
			return err
		}
		if !accept(newInspection(found, past)) {
			return ErrDeclined
		}
	}
	return history.Repair(ctx, store, past)
}

func newInspection(found *journal.Report, past *history.Report) *Inspection {
	r := &Inspection{
		Owner: found.Owner, Released: found.Released, Objects: found.Objects, Bytes: found.StoredBytes,
		Holders: []Holder{}, Damage: []Damage{},
	}
	for _, h := range found.Holders {
		r.Holders = append(r.Holders, Holder{Name: h.String(), Messages: h.Messages, Bytes: h.Bytes})
	}
	for _, d := range found.Damage {
		damage := Damage{Key: d.Key, Problem: d.Problem, Losses: []Loss{}}
		if !d.Exact {
			damage.Unknown = cmp.Or(d.Unknown, "more may be lost than can be listed")
		}
		for _, loss := range d.Losses {
			damage.Losses = append(damage.Losses, Loss{Holder: loss.String(), Messages: loss.Messages, IDs: loss.IDs})
		}
		r.Damage = append(r.Damage, damage)
	}
	if past.Files > 0 {
		r.History = &HistorySummary{Files: past.Files, Events: past.Rows, Bytes: past.Bytes, Oldest: past.Oldest, Newest: past.Newest}
	}
	for _, d := range past.Damage {
		r.Damage = append(r.Damage, Damage{Key: d.Key, Problem: d.Err.Error(), Losses: []Loss{}, History: d.Cost})
	}
	return r
}
