package load

import (
	"errors"
	"testing"

	"github.com/bits-and-blooms/bitset"

	"github.com/weirmq/weirmq/tools/internal/payload"
)

func TestTheAuditOfABackup(t *testing.T) {
	// Of eight messages, four were confirmed when the backup began, and the first two delivered when it ended.
	backup := Backup{Began: Moment{confirmed: []uint32{4}}, Ended: Moment{delivered: []bitset.BitSet{*bitset.From([]uint64{0b11})}}}
	for name, tc := range map[string]struct {
		restored []uint32
		want     AuditError
	}{
		"the least":        {[]uint32{2, 3}, AuditError{}},
		"more":             {[]uint32{1, 2, 3, 4, 5}, AuditError{}},
		"too old a state":  {[]uint32{2}, AuditError{Lost: 1}},
		"a hole":           {[]uint32{2, 3, 6}, AuditError{Lost: 2}},
		"a repeat":         {[]uint32{2, 3, 3}, AuditError{Doubled: 1}},
		"one never sent":   {[]uint32{2, 3, 8}, AuditError{Invented: 1}},
		"in another order": {[]uint32{3, 2}, AuditError{Reordered: 1}},
	} {
		a := newAudit(1, 1, Spec{Shape: Queue, Queues: 1, Consumers: 1}.plan(), Pool(payload.MinSize))
		w := a.witness(0)
		for _, seq := range tc.restored {
			w.see(a.pool.Append(nil, payload.ID{Run: 1, Seq: seq}))
		}
		if got, _ := errors.AsType[AuditError](backup.verdict(a, []uint32{8})); got != tc.want {
			t.Errorf("%s: %v", name, got)
		}
	}
}
