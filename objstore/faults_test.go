package objstore

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

var errInjected = errors.New("injected")

func TestFaults(t *testing.T) {
	for _, tc := range []struct {
		name           string
		fault          Fault
		err            error
		takes          time.Duration
		atOnce, atLast bool // whether the write has landed
	}{
		{"none", Fault{}, nil, 0, true, true},
		{"delays", Fault{DelayBefore: time.Second, DelayAfter: time.Second}, nil, 2 * time.Second, true, true},
		{"fails before", Fault{FailBefore: errInjected}, errInjected, 0, false, false},
		{"fails after", Fault{FailAfter: errInjected}, errInjected, 0, true, true},
		{"times out before", Fault{DelayBefore: time.Hour}, context.DeadlineExceeded, time.Minute, false, false},
		{"times out after", Fault{DelayAfter: time.Hour}, context.DeadlineExceeded, time.Minute, true, true},
		{"lands after the caller gave up", Fault{Late: time.Hour}, errLate, 0, false, true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store, start := NewMemory(), time.Now()
				landed := func() bool {
					_, _, err := store.Get(t.Context(), "a")
					return err == nil
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				_, err := WithFaults(store, func(Op) Fault { return tc.fault }).Create(ctx, "a", nil)
				wantError(t, err, tc.err)
				if took := time.Since(start); took != tc.takes || landed() != tc.atOnce {
					t.Errorf("took %v, landed = %v", took, landed())
				}
				<-time.After(2 * time.Hour)
				if landed() != tc.atLast {
					t.Errorf("in the end, landed = %v", landed())
				}
			})
		})
	}
}

func TestFaultsSeeEveryCall(t *testing.T) {
	var got []Op
	store := WithFaults(NewMemory(), func(op Op) Fault {
		got = append(got, op)
		return Fault{}
	})
	_, err := store.Swap(t.Context(), "d/a", []byte("new"), create(t, store, "d/a", "old"))
	must(t, err)
	wantObject(t, store, "d/a", "new")
	_, err = store.GetRange(t.Context(), "d/a", 0, 1)
	must(t, err)
	wantKeys(t, store, "d/", "d/a")
	must(t, store.Delete(t.Context(), "d/a", "d/b"))
	want := []Op{{OpCreate, "d/a"}, {OpSwap, "d/a"}, {OpGet, "d/a"}, {OpGetRange, "d/a"}, {OpList, "d/"}, {OpDelete, "d/a"}}
	if !slices.Equal(got, want) {
		t.Errorf("saw %v, want %v", got, want)
	}
}
