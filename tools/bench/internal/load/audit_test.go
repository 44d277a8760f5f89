package load

import (
	"errors"
	"testing"
	"time"

	"github.com/weirmq/weirmq/tools/internal/payload"
)

func TestAudit(t *testing.T) {
	const run, sent = 7, 3
	pool := Pool(64 << 10)
	message := func(seq uint32) []byte { return pool.Append(nil, payload.ID{Run: run, Seq: seq}) }
	m0, m1, m2 := message(0), message(1), message(2)
	damaged := message(1)
	damaged[len(damaged)/2] ^= 1
	stranger := pool.Append(nil, payload.ID{Run: run, Producer: 1})
	stale := pool.Append(nil, payload.ID{Run: run - 1})

	type got = [2][][]byte // by consumer
	for _, tc := range []struct {
		name  string
		shape Shape
		got   got
		want  AuditError
	}{
		{"shared between consumers", Queue, got{{m1}, {m0, m2}}, AuditError{}},
		{"lost in the middle", Queue, got{{m0, m2}}, AuditError{Lost: 1}},
		{"lost at the end", Queue, got{{m0, m1}}, AuditError{Lost: 1}},
		{"all lost", Queue, got{}, AuditError{Lost: 3}},
		{"doubled at one consumer", Queue, got{{m0, m1, m1, m2}}, AuditError{Doubled: 1}},
		{"doubled across consumers", Queue, got{{m0, m1}, {m1, m2}}, AuditError{Doubled: 1}},
		{"a double does not hide a loss", Queue, got{{m0, m0, m2}}, AuditError{Lost: 1, Doubled: 1}},
		{"reordered", Queue, got{{m1, m0, m2}}, AuditError{Reordered: 1}},
		{"damaged", Queue, got{{m0, damaged, m2}}, AuditError{Lost: 1, Damaged: 1}},
		{"never sent", Queue, got{{m0, m1, m2, message(3), stranger, stale}}, AuditError{Invented: 3}},
		{"a copy for each subscriber", Topic, got{{m0, m1, m2}, {m0, m1, m2}}, AuditError{}},
		{"one subscriber misses one", Topic, got{{m0, m1, m2}, {m0, m2}}, AuditError{Lost: 1}},
		{"each selects its own", Selectors, got{{m0, m2}, {m1}}, AuditError{}},
		{"a selector is ignored", Selectors, got{{m0, m1, m2}}, AuditError{Misrouted: 1}},
	} {
		a := newAudit(run, 1, Spec{Shape: tc.shape, Queues: 1, Consumers: 2}.plan(), pool)
		for consumer, bodies := range tc.got {
			w := a.witness(consumer)
			for _, body := range bodies {
				w.see(body)
			}
		}
		if found, _ := errors.AsType[AuditError](a.verdict([]uint32{sent})); found != tc.want {
			t.Errorf("%s: found %#v, want %#v", tc.name, found, tc.want)
		}
	}
}

func TestPercentiles(t *testing.T) {
	var odd, even Latencies
	for ms := 1; ms <= 1000; ms += 2 {
		odd.record(time.Duration(ms) * time.Millisecond)
		even.record(time.Duration(ms+1) * time.Millisecond)
	}
	odd.merge(even)
	for p, want := range map[float64]time.Duration{0: time.Millisecond, 50: 500 * time.Millisecond, 99: 990 * time.Millisecond, 100: time.Second} {
		if got := odd.Percentile(p); got < want || got > want+want/128 {
			t.Errorf("p%v = %v, want %v", p, got, want)
		}
	}
}
