package migrate

// ActiveMQ shows no job's due time, but it lists the jobs that are due within a span.
// So a job's time is guessed from its headers and then checked, or else it is searched for.

const (
	// slack is how far a guess may be off, in milliseconds. ActiveMQ rounds the start of a delay down to half a second.
	slack = 600
	// precision is how closely a search finds a time.
	precision = 100
)

// guess is a job's key, and when its headers say that it is due.
type guess struct {
	id  string
	due int64
}

// findDueTimes takes jobs in the order in which they are due. Those that have gone meanwhile are left out.
func findDueTimes(jobs []guess, dueWithin func(span) (ids map[string]bool, err error)) (map[string]int64, error) {
	found := make(map[string]int64, len(jobs))
	var floor int64 // no job that is still to be found is due before it
	var last span
	var inLast map[string]bool
	for _, j := range jobs {
		if !inLast[j.id] || last.from < j.due-2*slack || last.to > j.due+2*slack {
			var err error
			last = span{max(0, j.due-slack), max(0, j.due+slack)}
			if inLast, err = dueWithin(last); err != nil {
				return nil, err
			}
		}
		if inLast[j.id] {
			found[j.id], floor = j.due, max(floor, last.from)
			continue
		}
		exact, err := search(j.id, floor, dueWithin)
		if err != nil {
			return nil, err
		}
		if exact != (span{}) {
			found[j.id], floor = exact.to, exact.from
		}
	}
	return found, nil
}

// search goes on from the floor in growing steps, so that it lists few other jobs. It returns the zero span for a job that has gone.
func search(id string, floor int64, dueWithin func(span) (map[string]bool, error)) (span, error) {
	s := span{floor, floor + precision}
	for {
		ids, err := dueWithin(s)
		if err != nil || !ids[id] && s.to >= always.to {
			return span{}, err
		} else if ids[id] {
			break
		}
		s = span{s.to + 1, min(s.to+4*(s.to-s.from+1), always.to)}
	}
	for s.to-s.from > precision {
		half := span{s.from, s.from + (s.to-s.from)/2}
		ids, err := dueWithin(half)
		if err != nil {
			return span{}, err
		} else if ids[id] {
			s = half
		} else {
			s.from = half.to + 1
		}
	}
	return s, nil
}
