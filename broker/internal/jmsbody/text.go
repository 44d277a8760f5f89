package jmsbody

import (
	"encoding/binary"
	"errors"
	"math"
	"unicode/utf16"
	"unicode/utf8"
)

// Java's modified UTF-8 encodes UTF-16 code units: U+0000 is C0 80, and a
// character above U+FFFF is two surrogates of three bytes each. A surrogate
// without a partner has no UTF-8 form; in a Go string it keeps its three bytes.

var errMalformedText = errors.New("text is not modified UTF-8")

// plainPrefix returns how many leading bytes are the same in both encodings for being ASCII.
func plainPrefix[T string | []byte](s T) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	n := 0
	for ; len(s)-n >= 8; n += 8 {
		w := s[n : n+8]
		word := uint64(w[0]) | uint64(w[1])<<8 | uint64(w[2])<<16 | uint64(w[3])<<24 |
			uint64(w[4])<<32 | uint64(w[5])<<40 | uint64(w[6])<<48 | uint64(w[7])<<56
		if (word|(word-ones))&highs != 0 {
			break
		}
	}
	for n < len(s) && s[n] != 0 && s[n] < utf8.RuneSelf {
		n++
	}
	return n
}

// surrogate returns the surrogate that s starts with, or 0.
func surrogate[T string | []byte](s T) rune {
	if len(s) < 3 || s[0] != 0xED || s[1]&0xE0 != 0xA0 || s[2]&0xC0 != 0x80 {
		return 0
	}
	return 0xD000 | rune(s[1]&0x3F)<<6 | rune(s[2]&0x3F)
}

func appendSurrogate(b []byte, r rune) []byte {
	return append(b, 0xED, 0x80|byte(r>>6)&0x3F, 0x80|byte(r)&0x3F)
}

// appendModified appends UTF-8 text as modified UTF-8. A byte that is not UTF-8 becomes U+FFFD.
func appendModified[T string | []byte](b []byte, s T) []byte {
	for {
		n := plainPrefix(s)
		if b, s = append(b, s[:n]...), s[n:]; len(s) == 0 {
			return b
		}
		r, width := utf8.DecodeRuneInString(string(s[:min(len(s), utf8.UTFMax)]))
		switch {
		case r == 0:
			b = append(b, 0xC0, 0x80)
		case r > math.MaxUint16:
			high, low := utf16.EncodeRune(r)
			b = appendSurrogate(appendSurrogate(b, high), low)
		case surrogate(s) != 0:
			b, width = append(b, s[:3]...), 3
		default:
			b = utf8.AppendRune(b, r)
		}
		s = s[width:]
	}
}

// AppendShortText appends a 16-bit length and the text as modified UTF-8,
// which is cut after the last character that the length can cover.
func AppendShortText(b []byte, s string) []byte {
	start := len(b) + 2
	b = appendModified(append(b, 0, 0), s)
	if end := start + math.MaxUint16; len(b) > end {
		for !utf8.RuneStart(b[end]) {
			end--
		}
		b = b[:end]
	}
	binary.BigEndian.PutUint16(b[start-2:], uint16(len(b)-start))
	return b
}

// AppendLongText appends a 32-bit length and the text as modified UTF-8, which is the content of a text message.
func AppendLongText[T string | []byte](b []byte, s T) []byte {
	start := len(b) + 4
	b = appendModified(append(b, 0, 0, 0, 0), s)
	binary.BigEndian.PutUint32(b[start-4:], uint32(len(b)-start))
	return b
}

// DecodeText turns modified UTF-8 into UTF-8. The result is the argument itself where the two are the same for being ASCII.
func DecodeText(modified []byte) ([]byte, error) {
	if plainPrefix(modified) == len(modified) {
		return modified, nil
	}
	b := make([]byte, 0, len(modified))
	for s := modified; ; {
		n := plainPrefix(s)
		if b, s = append(b, s[:n]...), s[n:]; len(s) == 0 {
			return b, nil
		}
		r, width := utf8.DecodeRune(s)
		switch first := surrogate(s); {
		case r != utf8.RuneError || width > 1:
			b = append(b, s[:width]...)
		case len(s) >= 2 && s[0] == 0xC0 && s[1] == 0x80:
			b, width = append(b, 0), 2
		case first == 0:
			return nil, errMalformedText
		default:
			if r = utf16.DecodeRune(first, surrogate(s[3:])); r != utf8.RuneError {
				b, width = utf8.AppendRune(b, r), 6
			} else {
				b, width = append(b, s[:3]...), 3
			}
		}
		s = s[width:]
	}
}
