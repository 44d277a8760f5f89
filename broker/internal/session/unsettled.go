package session

import (
	"cmp"
	"iter"
	"slices"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// Tag names a delivery. Tags are above zero and grow in the order of dispatch, across consumers.
type Tag uint64

type delivery struct {
	tag  Tag
	ref  link.Ref
	id   segment.MessageID
	tx   *Tx // that has acknowledged it
	gone bool
}

// unsettled is what a consumer holds, in order of tag. Removal leaves a gap
// that is closed later, so acknowledging in any order is cheap.
type unsettled struct {
	list []delivery
	live int
}

func (u *unsettled) add(d delivery) {
	u.live++
	if n := len(u.list); n == 0 || u.list[n-1].tag < d.tag {
		u.list = append(u.list, d)
	} else if i, found := u.search(d.tag); found {
		u.list[i] = d
	} else {
		u.list = slices.Insert(u.list, i, d)
	}
}

func (u *unsettled) search(tag Tag) (int, bool) {
	if len(u.list) > 0 && u.list[0].tag == tag {
		return 0, true
	}
	return slices.BinarySearchFunc(u.list, tag, func(d delivery, tag Tag) int { return cmp.Compare(d.tag, tag) })
}

// get returns a pointer that is valid until the next add or tidy.
func (u *unsettled) get(tag Tag) *delivery {
	if i, found := u.search(tag); found && !u.list[i].gone {
		return &u.list[i]
	}
	return nil
}

func (u *unsettled) between(first, last Tag) iter.Seq[*delivery] {
	return func(yield func(*delivery) bool) {
		i, _ := u.search(first)
		for ; i < len(u.list) && u.list[i].tag <= last; i++ {
			if !u.list[i].gone && !yield(&u.list[i]) {
				return
			}
		}
	}
}

func (u *unsettled) all() iter.Seq[*delivery] { return u.between(0, AllSeen) }

func (u *unsettled) remove(d *delivery) {
	*d = delivery{tag: d.tag, gone: true}
	u.live--
}

func (u *unsettled) tidy() {
	if u.live == 0 {
		u.list = u.list[:0]
		return
	}
	for u.list[0].gone {
		u.list = u.list[1:]
	}
	if len(u.list) > 2*u.live+64 {
		u.list = slices.DeleteFunc(u.list, func(d delivery) bool { return d.gone })
	}
}
