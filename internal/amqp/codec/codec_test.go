package codec

import (
	"bytes"
	"encoding/hex"
	"reflect"
	"strings"
	"testing"
)

func unhex(text string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

func TestEncodingsOfTheSpecification(t *testing.T) {
	long := strings.Repeat("x", 256)
	for want, got := range map[string][]byte{
		"40 41 42":                       AppendBool(AppendBool(AppendNull(nil), true), false),
		"43 52ff 7000000100":             AppendUint(AppendUint(AppendUint(nil, Uint, 0), Uint, 255), Uint, 256),
		"5007 600007 800000000000000100": AppendUint(AppendUint(AppendUint(nil, Ubyte, 7), Ushort, 7), Ulong, 256),
		"54ff 7100000080 5580":           AppendInt(AppendInt(AppendInt(nil, Int, -1), Int, 128), Long, -128),
		"830000000000000005 723fc00000":  AppendFloat(AppendInt(nil, Timestamp, 5), Float, 1.5),
		"a10161 a30161 a000":             AppendText(AppendText(AppendText(nil, String, "a"), Symbol, "a"), Binary, ""),
		"45":                             Enclose(nil, List, 0),
		"c1 03 02 4041":                  Enclose([]byte{codeNull, codeTrue}, Map, 0),
		"005315 c00604 41 5203 40 41":    Encode(&Disposition{Receiver: true, First: 3, Settled: true}),
		"0000000c 02000009 005317 45":    AppendFrame(nil, 9, &End{}, 0),
		"d000000109 00000001 b100000100" + hex.EncodeToString([]byte(long)): Enclose(AppendText(nil, String, long), List, 0),
	} {
		if !bytes.Equal(got, unhex(want)) {
			t.Errorf("got %.60x, want %.60s", got, want)
		}
	}
}

func TestNumbersAreReadInEveryWidth(t *testing.T) {
	for text, want := range map[string]int64{"51ff": -1, "61fffe": -2, "5480": -128, "71ffffff00": -256, "817fffffffffffffff": 1<<63 - 1} {
		if got := Value(unhex(text)).Int(); got != want {
			t.Errorf("%s is %d, want %d", text, got, want)
		}
	}
	for text, want := range map[string]uint64{"44": 0, "41": 1, "5601": 1, "53ff": 255, "70ffffffff": 1<<32 - 1} {
		if got := Value(unhex(text)).Uint(); got != want {
			t.Errorf("%s is %d, want %d", text, got, want)
		}
	}
}

func samples() []Composite {
	entries := Value(Enclose(AppendBool(AppendText(nil, Symbol, "k"), true), Map, 0))
	reason := &Error{Condition: "c", Description: "d", Info: entries}
	terminus := Terminus{Address: "a", Durable: 2, ExpiryPolicy: "never", Dynamic: true, NodeProperties: entries, Capabilities: []string{"x", "y"}}
	return []Composite{
		&Open{ContainerID: "c", MaxFrameSize: Some(512), ChannelMax: Some(0), IdleTimeout: Some(9), Offered: []string{"o"}, Desired: []string{"d"}, Properties: entries},
		&Begin{RemoteChannel: Some(1), HandleMax: Some(2), NextOutgoingID: 3, IncomingWindow: 4, OutgoingWindow: 5},
		&Attach{Name: "n", Handle: 1, Receiver: true, SendMode: Some(1), ReceiveMode: Some(0), Source: Accepted, Target: Released,
			InitialDeliveryCount: Some(7), MaxMessageSize: 1 << 40, Offered: []string{"o"}, Desired: []string{"d"}},
		&Flow{NextIncomingID: Some(1), IncomingWindow: 2, NextOutgoingID: 3, OutgoingWindow: 4, Handle: Some(5), DeliveryCount: Some(6),
			LinkCredit: Some(7), Drain: true, Echo: true, Properties: entries},
		&Transfer{Handle: 1, DeliveryID: Some(2), Format: Some(3), Tag: []byte("t"), Settled: true, More: true, Aborted: true, State: Accepted},
		&Disposition{Receiver: true, First: 1, Last: Some(2), Settled: true, State: Released},
		&Detach{Handle: 1, Closed: true, Error: Encode(reason)}, &End{Encode(reason)}, &Close{}, reason,
		&Source{terminus, "copy", entries, Released, []string{"o"}}, &Target{terminus}, &Coordinator{[]string{"c"}},
		&Rejected{Encode(reason)}, &Modified{true, true, entries}, &Declare{}, &Declared{[]byte("t")}, &Discharge{[]byte("t"), true},
		&Transactional{[]byte("t"), Accepted}, &SASLMechanisms{[]string{"PLAIN"}}, &SASLInit{"PLAIN", []byte("r")},
		&SASLChallenge{[]byte{}}, &SASLResponse{[]byte("r")}, &SASLOutcome{1},
		&Header{Durable: true, FirstAcquirer: true, Priority: Some(200), DeliveryCount: Some(1), TTL: Some(2)},
		&Properties{MessageID: AppendUUID(nil, [16]byte{1}), To: []byte("t"), ContentType: []byte("c"), Expiry: 1, Creation: -1, GroupSequence: Some(0)},
	}
}

func blank(like Composite) Composite {
	return reflect.New(reflect.TypeOf(like).Elem()).Interface().(Composite)
}

func TestCompositesComeBackAsTheyWereWritten(t *testing.T) {
	for _, want := range samples() {
		got := blank(want)
		v, rest, err := Cut(Encode(want))
		if err != nil || len(rest) > 0 || v.Decode(got) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%+v comes back as %+v, %v", want, got, err)
		}
	}
}

func TestOtherWritersChoices(t *testing.T) {
	var got Coordinator
	bySymbol := append(AppendText([]byte{codeDescribed}, Symbol, "amqp:coordinator:list"), unhex("d000000008 00000002 a30178 40")...)
	if err := Value(bySymbol).Decode(&got); err != nil || !reflect.DeepEqual(got.Capabilities, []string{"x"}) {
		t.Errorf("a symbolic descriptor, a wide list, a lone symbol and a spare field give %+v, %v", got, err)
	}
}

func TestBadInput(t *testing.T) {
	for text, want := range map[string]string{
		"":                          "past the end",
		"ff":                        "no AMQP type",
		"b0ffffffff":                "past the end",
		"d000000004 ffffffff":       "past the end",
		"c0 03 01 4040":             "longer than its count",
		"c1 02 01 40":               "key without a value",
		"e0 03 05 50 00":            "past the end",
		strings.Repeat("00", 500):   "levels of nesting",
		strings.Repeat("0040", 500): "levels of nesting",
	} {
		if _, _, err := Cut(unhex(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30s gives %v, want %q", text, err, want)
		}
	}
	for name, text := range map[string]string{"no handle": "005316 45", "a string for a handle": "005316 c00301 a100", "too large a handle": "005316 c00a01 800000000100000000"} {
		if Value(unhex(text)).Decode(&Detach{}) == nil {
			t.Errorf("a detach with %s was read", name)
		}
	}
	for name, text := range map[string]string{
		"no section": "a10161", "two values": "005377 40 005377 40", "data and a value": "005375 a000 005377 40",
		"a late header": "005377 40 005370 45", "data that is text": "005375 a100", "a performative": "005317 45",
	} {
		if new(Message).Read(unhex(text)) == nil {
			t.Errorf("a message with %s was read", name)
		}
	}
	for _, header := range []string{"00000007 02000000", "00000008 01000000", "00000008 02020000", "00000201 02000000", "ffffffff 02000000"} {
		if _, err := FrameSize(unhex(header), 512); err == nil {
			t.Errorf("the frame header %s passed", header)
		}
	}
}

// walk uses every reader on a value and on all that it contains.
func walk(v Value) {
	_, _, _, _ = v.Uint(), v.Int(), v.Float(), v.Get("k")
	if _, inner := v.Described(); v.Type() == Described {
		walk(inner)
	}
	for item := range v.Items() {
		walk(item)
	}
	for key, value := range v.Entries() {
		walk(key)
		walk(value)
	}
}

func FuzzFrame(f *testing.F) {
	for _, sample := range samples() {
		f.Add(AppendFrame(nil, 1, sample, 0))
	}
	kinds := samples()
	f.Fuzz(func(t *testing.T, b []byte) {
		if len(b) < FrameHeaderSize {
			return
		}
		bigEndian.PutUint32(b, uint32(len(b)))
		if _, err := FrameSize(b, len(b)); err != nil {
			return
		}
		frame, err := ReadFrame(b)
		if err != nil {
			return
		}
		walk(frame.Performative)
		for _, kind := range kinds {
			first, second := blank(kind), blank(kind)
			if frame.Performative.Decode(first) != nil {
				continue
			}
			once, _, err := Cut(Encode(first))
			if err != nil || once.Decode(second) == nil && !bytes.Equal(once, Encode(second)) {
				t.Errorf("%+v is written as %x, and comes back as %+v, %v", first, once, second, err)
			}
		}
	})
}

func FuzzMessage(f *testing.F) {
	f.Add(unhex("005370 c00201 41 005372 c10502 a3016b41 005373 c00301 5301 005374 c10100 005375 a00161 005375 a000 005378 40"))
	f.Fuzz(func(t *testing.T, b []byte) {
		var m Message
		if m.Read(b) != nil {
			return
		}
		for content := range m.Body() {
			walk(content)
		}
		if walk(m.Annotations); !bytes.HasSuffix(b, m.Bare) {
			t.Errorf("%x has the bare message %x", b, m.Bare)
		}
	})
}
