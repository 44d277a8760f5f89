package segment

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

// orders returns messages with varied 1 KiB JSON bodies.
func orders(count int) (entries []Entry) {
	random := rand.New(rand.NewPCG(1, 2))
	words := strings.Fields(`amber basalt cedar delta ember fjord granite harbour indigo juniper kelp lagoon meadow nickel
		onyx prairie quartz reef sierra tundra umber valley willow yarrow zinc anvil bolt crate dowel easel funnel gasket`)
	word := func() string { return words[random.IntN(len(words))] }
	for i := range count {
		body := fmt.Appendf(nil, `{"id":"%016x%016x","customer":%d,"city":%q,"lines":[`, random.Uint64(), random.Uint64(), random.IntN(1e7), word())
		for len(body) < 880 {
			body = fmt.Appendf(body, `{"sku":"%08X","name":"%s %s","quantity":%d,"price":%.2f},`,
				random.Uint32(), word(), word(), 1+random.IntN(20), random.Float64()*500)
		}
		for body = append(body[:len(body)-1], `],"note":"`...); len(body) < 1022; {
			body = append(body, word()+" "...)
		}
		entries = append(entries, Entry{uint64(i + 1), &Message{
			ID: MessageID{fmt.Sprintf("ID:host-41234-1700000000000-%d:1:1", i%64), int64(i / 64)}, Destination: Destination{Queue, "orders"},
			Timestamp: 1_700_000_000_000 + int64(i/90), Priority: DefaultPriority, Persistent: true, Body: append(body[:1022], `"}`...),
		}})
	}
	return entries
}

// BenchmarkCodecs is the measurement behind the choice of codec and block size.
func BenchmarkCodecs(b *testing.B) {
	var raw []byte
	for _, e := range orders(4096) {
		raw = append(raw, e.Message.Body...)
	}
	fastest, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(1))
	if err != nil {
		b.Fatal(err)
	}
	for _, codec := range []struct {
		name   string
		encode func(dst, src []byte) []byte
	}{
		{"s2", s2.Encode},
		{"s2-better", s2.EncodeBetter},
		{"zstd-fastest", func(dst, src []byte) []byte { return fastest.EncodeAll(src, dst[:0]) }},
	} {
		for _, size := range []int{16 << 10, 64 << 10, 256 << 10, 1 << 20} {
			b.Run(fmt.Sprintf("%s/%dKiB", codec.name, size>>10), func(b *testing.B) {
				b.SetBytes(int64(len(raw)))
				buffer, stored := make([]byte, s2.MaxEncodedLen(size)), 0
				for b.Loop() {
					stored = 0
					for block := range slices.Chunk(raw, size) {
						stored += len(codec.encode(buffer, block))
					}
				}
				b.ReportMetric(float64(len(raw))/float64(stored), "ratio")
			})
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	entries := orders(4096)
	b.ReportAllocs()
	for b.Loop() {
		Encode(nil, entries)
	}
	b.ReportMetric(float64(b.N*len(entries))/b.Elapsed().Seconds(), "messages/s")
}

func BenchmarkDecode(b *testing.B) {
	object, _ := Encode(nil, orders(4096))
	b.ReportAllocs()
	for b.Loop() {
		if _, _, err := decodeAll(object); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N*4096)/b.Elapsed().Seconds(), "messages/s")
}
