package selector

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	noEscape rune = -1
	anyRune  rune = -2 // a _ in a pattern
)

// A likePattern is a LIKE pattern cut at each %. The head and tail are tied to
// the ends of the text. Each run between them has a fixed length, so taking its
// first occurrence is always right, and the text is read only once.
type likePattern struct {
	head, tail []rune
	runs       []likeRun
	exact      bool // there is no %, so the head is the whole pattern
}

// A likeRun without _ is a literal. One with _ is found by the shift-and
// method: bit i of a mask says that the character can stand at position i.
type likeRun struct {
	literal string
	length  int
	masks   map[rune]likeMask // of the characters in the run, and of anyRune
}

type likeMask [maxLikeRun / 64]uint64

func compileLike(pattern string, escape rune) (*likePattern, error) {
	parts := [][]rune{nil}
	runes := []rune(pattern)
	for i := 0; i < len(runes); i++ {
		r := runes[i]
		switch {
		case r == escape && i+1 < len(runes) && (runes[i+1] == '%' || runes[i+1] == '_' || runes[i+1] == escape):
			i++
			r = runes[i]
		case r == '%':
			parts = append(parts, nil)
			continue
		case r == '_':
			r = anyRune
		}
		parts[len(parts)-1] = append(parts[len(parts)-1], r)
	}
	if len(parts) == 1 {
		return &likePattern{head: parts[0], exact: true}, nil
	}
	p := &likePattern{head: parts[0], tail: parts[len(parts)-1]}
	for _, part := range parts[1 : len(parts)-1] {
		switch {
		case len(part) == 0:
		case !slices.Contains(part, anyRune):
			p.runs = append(p.runs, likeRun{literal: string(part)})
		case len(part) > maxLikeRun:
			return nil, fmt.Errorf("a stretch with _ between two %% passes the LIKE run limit of %d characters", maxLikeRun)
		default:
			p.runs = append(p.runs, maskedRun(part))
		}
	}
	return p, nil
}

func maskedRun(part []rune) likeRun {
	masks := map[rune]likeMask{}
	for i, r := range part {
		mask := masks[r]
		mask[i/64] |= 1 << (i % 64)
		masks[r] = mask
	}
	return likeRun{length: len(part), masks: masks}
}

func (p *likePattern) match(text string) bool {
	for _, want := range p.head {
		r, size := utf8.DecodeRuneInString(text)
		if size == 0 || want != r && want != anyRune {
			return false
		}
		text = text[size:]
	}
	if p.exact {
		return text == ""
	}
	for _, want := range slices.Backward(p.tail) {
		r, size := utf8.DecodeLastRuneInString(text)
		if size == 0 || want != r && want != anyRune {
			return false
		}
		text = text[:len(text)-size]
	}
	for _, run := range p.runs {
		var found bool
		if text, found = run.after(text); !found {
			return false
		}
	}
	return true
}

// after returns what follows the first occurrence of the run in text.
func (run likeRun) after(text string) (rest string, found bool) {
	if run.masks == nil {
		_, rest, found = strings.Cut(text, run.literal)
		return rest, found
	}
	var matched likeMask // bit i: the text read so far ends with the run's first i+1 characters
	wild, last := run.masks[anyRune], run.length-1
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		text = text[size:]
		mask, carry := run.masks[r], uint64(1)
		for i := range last/64 + 1 {
			matched[i], carry = (matched[i]<<1|carry)&(mask[i]|wild[i]), matched[i]>>63
		}
		if matched[last/64]>>(last%64)&1 != 0 {
			return text, true
		}
	}
	return "", false
}
