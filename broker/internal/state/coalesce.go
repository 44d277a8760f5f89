package state

import "slices"

// Coalesce returns fewer records with the same effect, and leaves the given
// ones as they are. A segment carries many of the shard's turns, and without
// this a busy holder would be named several times for each.
//
// It relies on a holder never gaining a number that it has lost: gains can
// then all happen at the first of them, and losses at the last.
func Coalesce(records []Record) []Record {
	type lane struct {
		holder HolderID
		lane   uint8
		paged  bool
	}
	var (
		merged   = make([]Record, 0, len(records))
		gains    = map[lane]*Gain{}
		losses   = map[HolderID]*Lose{}
		lastKept = map[any]int{} // where the latest of the records that replace each other is
	)
	supersede := func(key any, r Record) {
		if i, ok := lastKept[key]; ok {
			merged[i] = nil
		}
		lastKept[key], merged = len(merged), append(merged, r)
	}
	for _, record := range records {
		switch r := record.(type) {
		case Gain:
			key := lane{r.Holder, r.Lane, r.Paged}
			if gains[key] == nil {
				gains[key] = &Gain{Holder: r.Holder, Lane: r.Lane, Paged: r.Paged}
				merged = append(merged, gains[key])
			}
			gains[key].Numbers = append(gains[key].Numbers, r.Numbers...)
		case Lose:
			if losses[r.Holder] == nil {
				losses[r.Holder] = &Lose{Holder: r.Holder}
			}
			losses[r.Holder].Numbers = append(losses[r.Holder].Numbers, r.Numbers...)
			supersede(losses[r.Holder], losses[r.Holder])
		case Dispatched:
			supersede(r.Holder, r)
		case Progress:
			supersede(r.Instance, r)
		default:
			merged = append(merged, r)
		}
	}
	for i, record := range merged {
		switch r := record.(type) {
		case *Gain:
			merged[i] = *r
		case *Lose:
			merged[i] = *r
		}
	}
	return slices.DeleteFunc(merged, func(r Record) bool { return r == nil })
}
