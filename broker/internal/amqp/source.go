package amqp

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/wire"
	"github.com/weirmq/weirmq/internal/amqp/codec"
	"github.com/weirmq/weirmq/segment"
)

var (
	allOutcomes = []string{"amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"}
	// usualOutcome is the default of a source that names none. It loses nothing.
	usualOutcome = codec.Encode(&codec.Modified{Failed: true})
)

// parseAddress returns the destination, which is zero for an empty address, and the options after "?".
func parseAddress(address string) (d segment.Destination, options string) {
	if address, options, _ = strings.Cut(address, "?"); address == "" {
		return d, options
	}
	return segment.ParseDestination(address, segment.Queue), options
}

func (l *outbound) start(asked *codec.Attach, size int) error {
	l.presettled, l.maxSize = asked.SendMode.Or(codec.SendMixed) == codec.SendSettled, asked.MaxMessageSize
	if asked.Source == nil {
		l.lookUp(asked, size)
		return nil
	}
	var source codec.Source
	var failure error
	if err := decode(asked.Source, &source); err != nil {
		return err
	}
	if source.Dynamic {
		l.createNode(&source.Terminus, &failure)
	}
	request, err := l.request(&source)
	if err != nil {
		return err
	}
	l.noteDurable(request.Durable, request.Global)
	l.subscribe(request, l.c.newTurn(size, func(err error) { answerAttach(l, asked, &source, cmp.Or(failure, inUse(err))) }))
	return nil
}

// request returns what a source asks for, and leaves in the source only what is in force.
func (l *outbound) request(source *codec.Source) (r link.Subscribe, err error) {
	var options string
	if r.Destination, options = parseAddress(source.Address); r.Destination.IsZero() {
		return r, faultf(invalidField, "the source has no address")
	}
	if err := applyOptions(&r, options); err != nil {
		return r, err
	}
	if source.Filters, err = applyFilters(&r, source.Filters); err != nil {
		return r, err
	}
	if source.Outcomes = allOutcomes; source.DefaultOutcome == nil {
		source.DefaultOutcome = usualOutcome
	}
	if l.byDefault, err = readVerdict(source.DefaultOutcome); err != nil || !l.byDefault.final {
		return r, faultf(invalidField, "the source's default outcome is none")
	}
	if r.Destination.Kind.IsQueue() {
		r.Browser = r.Browser || source.DistributionMode == "copy"
		return r, nil
	}
	name := l.name.name
	if slices.Contains(source.Capabilities, "shared") {
		name, _, _ = strings.Cut(name, "|")
		r.Shared, r.Global = name, slices.Contains(source.Capabilities, "global")
	}
	durable := source.Durable > 0 && !r.Destination.Kind.IsTemporary()
	if durable {
		r.Durable = name
	}
	if name == "" && (durable || slices.Contains(source.Capabilities, "shared")) {
		return r, faultf(invalidField, "a durable or shared subscription takes its name from the link, which has none")
	}
	if r.Shared != "" && r.NoLocal {
		return r, faultf(invalidField, "a shared subscription cannot be no-local")
	}
	return r, nil
}

func applyOptions(r *link.Subscribe, query string) error {
	options, err := url.ParseQuery(query)
	if err != nil {
		return faultf(invalidField, "the options after \"?\" in the address are malformed: %v", err)
	}
	for option := range options {
		if name, ok := strings.CutPrefix(option, "consumer."); !ok || !wire.SetConsumerOption(r, name, options.Get(option)) {
			return faultf(invalidField, "the option %q in the address is unknown or has an invalid value", option)
		}
	}
	r.Prefetch = 0 // credit takes its place
	return nil
}

// applyFilters returns the filters that it knows.
func applyFilters(r *link.Subscribe, filters codec.Value) (codec.Value, error) {
	var applied []byte
	var hasSelector bool
	for key, filter := range filters.Entries() {
		switch kind, value := filter.Described(); {
		case kind == codec.IsNoLocalFilter:
			r.NoLocal = true
		case kind != codec.IsSelectorFilter:
			continue
		case !value.IsText() || hasSelector:
			return nil, faultf(invalidField, "a source can have one selector, which is a string")
		default:
			r.Selector, hasSelector = string(value.Bytes()), true
		}
		applied = append(append(applied, key...), filter...)
	}
	if applied == nil {
		return nil, nil
	}
	return codec.Enclose(applied, codec.Map, 0), nil
}

// noteDurable notes the link's durable subscription, if it has one, and takes that from any other link of the same name.
func (l *outbound) noteDurable(durable string, global bool) {
	if l.durable, l.global = durable, global; durable == "" {
		return
	}
	if former := l.c.durables[l.name.name]; former != nil {
		fail(former, errStolen)
	}
	l.c.durables[l.name.name] = l
}

func (l *outbound) subscribe(r link.Subscribe, reply session.Reply) {
	l.browses = r.Browser
	for _, part := range r.Destination.Parts() {
		if part.Kind.IsTemporary() {
			l.nodes, l.c.nodeReaders[part] = append(l.nodes, part), append(l.c.nodeReaders[part], l)
		}
	}
	l.consumer = l.c.session.Subscribe(r, false, l, reply)
}

// lookUp attaches to a durable subscription as it is, which is how a client gets to remove one.
func (l *outbound) lookUp(asked *codec.Attach, size int) {
	name, global := l.name.name, slices.Contains(asked.Desired, "global")
	if global || slices.Contains(asked.Desired, "shared") {
		name, _, _ = strings.Cut(name, "|")
	}
	l.noteDurable(name, global)
	l.byDefault, _ = readVerdict(usualOutcome)
	source := &codec.Source{Terminus: codec.Terminus{Durable: 2, ExpiryPolicy: "never", Capabilities: asked.Desired},
		DistributionMode: "copy", DefaultOutcome: usualOutcome, Outcomes: allOutcomes}
	answer := l.c.newTurn(size, func(err error) { answerAttach(l, asked, source, inUse(err)) })
	l.c.session.FindDurable(name, global, then(func(o *session.Output) {
		var found link.FoundDurable
		if o.Err == nil {
			o.Err = json.Unmarshal(o.Answer, &found)
		}
		source.Address, source.Filters = found.Destination.String(), filtersOf(found)
		if o.Err != nil || l.stopped {
			answer.answer(o)
			return
		}
		l.subscribe(link.Subscribe{Destination: found.Destination, Selector: found.Selector, NoLocal: found.NoLocal, Durable: name, Global: global}, answer)
	}))
}

// filtersOf returns a subscription's filters under the keys that Qpid JMS uses.
func filtersOf(found link.FoundDurable) codec.Value {
	var b []byte
	if found.Selector != "" {
		b = codec.AppendText(codec.AppendDescriptor(symbol(b, "jms-selector"), codec.IsSelectorFilter), codec.String, found.Selector)
	}
	if found.NoLocal {
		b = codec.AppendText(codec.AppendDescriptor(symbol(b, "no-local"), codec.IsNoLocalFilter), codec.String, "NoLocalFilter{}")
	}
	if b == nil {
		return nil
	}
	return codec.Enclose(b, codec.Map, 0)
}
