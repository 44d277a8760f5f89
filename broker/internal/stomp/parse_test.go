package stomp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/broker/internal/wire"
)

// script is a connection that yields its data in pieces of a given size, once or for ever.
type script struct {
	net.Conn
	data      []byte
	at, piece int
	loop      bool
}

func (s *script) Read(p []byte) (int, error) {
	if s.at == len(s.data) {
		if !s.loop {
			return 0, io.EOF
		}
		s.at = 0
	}
	n := copy(p[:min(len(p), s.piece)], s.data[s.at:])
	s.at += n
	return n, nil
}

func newParser(conn *script, v version) parser {
	return parser{
		in: wire.NewReader(conn, func() {}), budget: wire.NewBudget(1 << 20),
		version: v, limit: 200_000, limitName: "bytes in a frame",
	}
}

// parseAll describes each frame of the input, and returns the error that ends it.
func parseAll(input string, v version, piece int) (frames []string, err error) {
	p := newParser(&script{data: []byte(input), piece: piece}, v)
	for {
		f, err := p.next(context.Background())
		if err != nil {
			return frames, err
		}
		f.dropRepeats()
		text := string(f.command)
		for _, h := range f.headers {
			text += fmt.Sprintf("|%s=%s", h.name, h.value)
		}
		frames = append(frames, text+"|"+string(f.body))
	}
}

var pieces = []int{1, 7, 1 << 20}

func TestParse(t *testing.T) {
	long := strings.Repeat("x", 3*wire.BufferSize)
	for _, tc := range []struct {
		version version
		input   string
		want    []string
	}{
		{v12, "\n\r\nA\r\nk:v\r\n\r\nbody\r\n\x00\n\nB\n\n\x00", []string{"A|k=v|body\r\n", "B|"}},
		{v12, "ACK\ncontent-length:3\nslip\n\n\x00", []string{"ACK|content-length=3|slip=|"}},
		{v12, "A\ncontent-length:3\n\n\x00\n\x00\x00", []string{"A|content-length=3|\x00\n\x00"}},
		{v12, "A\nk:1\nj:\nk:2\n\n\x00", []string{"A|k=1|j=|"}},
		{v12, "A\n" + strings.Repeat("k:1\nk:2\n", maxHeaders/2) + "\n\x00", []string{"A|k=1|"}},
		{v12, `A` + "\n" + `a\cb: x:\n\r\\n\t\` + "\n\nb\x00", []string{"A|a:b= x:\n\r\\n\\t\\|b"}},
		{v11, "A\nk:\\r\\n \n\n\x00", []string{"A|k=\\r\n |"}},
		{v10, "A\nk: a\\cb \n\n\x00", []string{"A|k=a:b|"}},
		{v12, "A\nk:\\\\n\n\n" + long + "\x00B\n\n\x00", []string{"A|k=\\n|" + long, "B|"}},
		{v12, fmt.Sprintf("A\ncontent-length:%d\n\n%s\x00", len(long), long), []string{fmt.Sprintf("A|content-length=%d|%s", len(long), long)}},
	} {
		for _, piece := range pieces {
			if got, err := parseAll(tc.input, tc.version, piece); !slices.Equal(got, tc.want) || !errors.Is(err, io.EOF) {
				t.Errorf("%.60q in pieces of %d: got %.60q, %v", tc.input, piece, got, err)
			}
		}
	}
}

func TestMalformedFrames(t *testing.T) {
	for input, want := range map[string]string{
		"A\nk:v\n\x00":                                               "NUL byte came before",
		"A\nk:\x00\n\n\x00":                                          "NUL byte came before",
		"A\ncontent-length:x\n\n\x00":                                "must be a number",
		"A\ncontent-length:-1\n\n\x00":                               "must be a number",
		"A\ncontent-length:1\n\nxy\x00":                              "no NUL byte follows",
		"A\ncontent-length:200000\n\n":                               "200000 bytes in a frame",
		"A\ncontent-length:99999999999999999999\n\n":                 "200000 bytes in a frame",
		"A\n\n" + strings.Repeat("x", 200_000):                       "200000 bytes in a frame",
		strings.Repeat("A", 20_000):                                  "10240 bytes in a command or header line",
		"A\n" + strings.Repeat("k:\n", maxHeaders+1):                 "1000 headers",
		"A\n" + strings.Repeat(strings.Repeat(":", 9000)+"\n", 1000): "131072 bytes in a frame's headers",
	} {
		for _, piece := range pieces {
			_, err := parseAll(input, v12, piece)
			if _, ok := errors.AsType[malformed](err); !ok || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("%.40q in pieces of %d: got %v, want %q", input, piece, err, want)
			}
		}
	}
}

// FuzzParse checks that the frames do not depend on how the network cut them up.
func FuzzParse(f *testing.F) {
	f.Add([]byte("SEND\r\ndestination:/queue/a\\c\ncontent-length:2\n\n\x00b\x00\nACK\nid:1-1\n\n\x00"), uint8(3))
	f.Add([]byte("CONNECT\nk: v\nk:w\n\ntext\x00 \r\nA\nb\n"), uint8(1))
	f.Fuzz(func(t *testing.T, input []byte, seed uint8) {
		whole, _ := parseAll(string(input), version(seed%3), len(input)+1)
		cut, _ := parseAll(string(input), version(seed%3), int(seed/3)+1)
		if !slices.Equal(whole, cut) {
			t.Errorf("whole: %q\nin pieces: %q", whole, cut)
		}
	})
}

// sender returns a function that parses one more SEND of 1 KiB into a message.
func sender(tb testing.TB) func() {
	one := "SEND\ndestination:/queue/orders\npersistent:true\ncontent-type:application/json\ncontent-length:1024\n\n" +
		strings.Repeat("x", 1024) + "\x00"
	c := &connection{parser: newParser(&script{data: bytes.Repeat([]byte(one), 1000), piece: 1 << 20, loop: true}, v12)}
	ctx := tb.Context()
	return func() {
		f, err := c.parser.next(ctx)
		if err == nil {
			_, _, err = c.message(f)
		}
		if err != nil {
			tb.Fatal(err)
		}
	}
}

func TestSendAllocatesMessagePropertiesAndBody(t *testing.T) {
	if n := testing.AllocsPerRun(1000, sender(t)); n > 3 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkParseSend(b *testing.B) {
	b.ReportAllocs()
	for send := sender(b); b.Loop(); {
		send()
	}
}
