package link

import "reflect"

// commandTypes gives each command its tag on the wire, which is its place here.
var commandTypes = []func() Command{
	blank[Send], blank[Ack], blank[Credit], blank[Flushed], blank[Commit], blank[Sync],
	blank[Connect], blank[Disconnect], blank[Announce], blank[Subscribe], blank[Unsubscribe],
	blank[Decide], blank[Recover], blank[Create], blank[Delete], blank[RemoveDurable],
	blank[Operate], blank[Resize], blank[Pull], blank[Forget],
	blank[Drain], blank[FindDurable],
	blank[Note], blank[Resubscribe], blank[Part],
}

var commandTags = func() map[reflect.Type]uint8 {
	tags := map[reflect.Type]uint8{}
	for tag, create := range commandTypes {
		tags[reflect.TypeOf(create())] = uint8(tag)
	}
	return tags
}()

func blank[T any, P interface {
	*T
	Command
}]() Command {
	return P(new(T))
}

func (c *coder) writeCommand(command Command) {
	tag, known := commandTags[reflect.TypeOf(command)]
	if !known {
		c.fail()
	}
	unsigned(c, &tag)
	c.command(command)
}

func (c *coder) readCommand() Command {
	var tag uint8
	if unsigned(c, &tag); int(tag) >= len(commandTypes) {
		c.fail()
		return nil
	}
	command := commandTypes[tag]()
	c.command(command)
	return command
}

func (c *coder) command(command Command) {
	header := command.Head()
	unsigned(c, &header.Seq)
	unsigned(c, &header.Conn)
	switch v := command.(type) {
	case *Send:
		unsigned(c, &v.Producer)
		if c.message(&v.Message); c.agreed.Has(Format2) {
			unsigned(c, &v.Once)
			c.crossing(&v.Crossing)
		}
	case *Ack:
		c.settlement(&v.Settlement)
		c.flags(&v.Awaited)
	case *Credit:
		unsigned(c, &v.Consumer)
		signed(c, &v.Count)
	case *Flushed:
		signed(c, &v.Bytes)
	case *Commit:
		unsigned(c, &v.Producer)
		c.text(&v.XID)
		list(c, &v.Messages, (*coder).message)
		list(c, &v.Settlements, (*coder).settlement)
	case *Sync:
		if c.agreed.Has(Rejoins) {
			c.text(&v.Rejoined)
			c.text(&v.Replayed)
		}
	case *Connect:
		c.text(&v.ID)
		c.text(&v.ClientID)
		c.text(&v.User)
		list(c, &v.Groups, (*coder).text)
		c.text(&v.Protocol)
		c.text(&v.Remote)
		if c.flags(&v.FaultTolerant, &v.Reconnected, &v.Quiet); c.agreed.Has(Format2) {
			c.device(&v.Device)
			c.text(&v.Peer)
		}
	case *Disconnect:
		c.flags(&v.Abandon)
	case *Announce:
		c.text(&v.ID)
		c.destination(&v.Destination)
		c.flags(&v.Gone)
		if c.agreed.Has(Format2) {
			c.flags(&v.Strict)
		}
	case *Subscribe:
		unsigned(c, &v.Consumer)
		c.text(&v.ID)
		c.destination(&v.Destination)
		c.text(&v.Selector)
		c.text(&v.Durable)
		signed(c, &v.Prefetch)
		signed(c, &v.PendingLimit)
		signed(c, &v.Priority)
		c.flags(&v.DefaultPrefetch, &v.Exclusive, &v.NoLocal, &v.Retroactive, &v.Browser)
		if c.agreed.Has(Format2) {
			c.text(&v.Shared)
			c.flags(&v.Global, &v.Sifts)
			list(c, &v.Path, (*coder).text)
		}
	case *Unsubscribe:
		unsigned(c, &v.Consumer)
		list(c, &v.Seen, (*coder).ref)
		list(c, &v.Keep, (*coder).ref)
	case *Decide:
		c.text(&v.XID)
		c.flags(&v.Commit)
	case *Create:
		c.destination(&v.Destination)
	case *Delete:
		c.destination(&v.Destination)
	case *RemoveDurable:
		c.text(&v.Name)
		if c.agreed.Has(Format2) {
			c.flags(&v.Global)
		}
	case *FindDurable:
		c.text(&v.Name)
		c.flags(&v.Global)
	case *Drain:
		unsigned(c, &v.Consumer)
		unsigned(c, &v.Serial)
	case *Operate:
		c.bytes(&v.Request)
	case *Resize:
		unsigned(c, &v.Consumer)
		signed(c, &v.Prefetch)
	case *Pull:
		unsigned(c, &v.Consumer)
		signed(c, &v.Timeout)
	case *Forget:
		unsigned(c, &v.Failed)
	default:
		c.deviceCommand(command)
	}
}

func (c *coder) settlement(s *Settlement) {
	unsigned(c, &s.Consumer)
	list(c, &s.Refs, (*coder).ref)
	unsigned(c, &s.Outcome)
	c.text(&s.Cause)
	if c.agreed.Has(Format2) {
		c.text((*string)(&s.Amendment))
	}
}

func (c *coder) ref(r *Ref) {
	unsigned(c, &r.Holder)
	unsigned(c, &r.Number)
	c.flags(&r.Volatile)
}

func (c *coder) resume(r *Resume) {
	unsigned(c, &r.High)
	if c.agreed.Has(CrashHorizon) {
		unsigned(c, &r.GivenToCrashed)
	}
	list(c, &r.Connections, (*coder).resumedConnection)
}

func (c *coder) resumedConnection(r *ResumedConnection) {
	c.command(filled(c, &r.Connect))
	signed(c, &r.Unflushed)
	list(c, &r.Temporary, (*coder).destination)
	list(c, &r.Producers, func(c *coder, p **Announce) { c.command(filled(c, p)) })
	list(c, &r.Consumers, (*coder).resumedConsumer)
	if c.agreed.Has(Ages) {
		signed(c, &r.Age)
	}
}

func (c *coder) resumedConsumer(r *ResumedConsumer) {
	c.command(filled(c, &r.Subscribe))
	signed(c, &r.Charged)
	list(c, &r.Unsettled, (*coder).ref)
	list(c, &r.Groups, func(c *coder, g *Group) {
		unsigned(c, &g.Holder)
		c.text(&g.ID)
	})
	if c.flags(&r.Active, &r.Stopped); c.agreed.Has(Ages) {
		signed(c, &r.Silence)
	}
}
