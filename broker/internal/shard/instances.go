package shard

import (
	"log/slog"
	"time"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
)

// instances follows the links of the cluster's instances.
type instances struct {
	*turn
	advisor     *advisor
	cleanUp     *cleanUp
	connections *connections
	flow        *flowControl
	recents     *recents
	interpreter *interpreter
	ledger      *ledger.Ledger
	roster      *roster
	schedule    *schedule

	// A new owner waits for these until the deadline, so that what they have goes to nobody else.
	missing  map[string]bool
	deadline timer
}

// gatherPatience is how long a new owner waits for the instances named in the log.
const gatherPatience = 2 * time.Second

// ignoreLink notes that an instance has linked again too late. What was meant for its former link must not reach it.
func (is *instances) ignoreLink(name string, batch link.Commands) {
	if batch.Resume != nil {
		in := is.find(name)
		in.books.Unlink()
		in.linked, in.events = false, link.Events{}
	}
}

func (is *instances) handle(name string, batch link.Commands) {
	if is.handingOver {
		is.ignoreLink(name, batch)
		return
	}
	if batch.Resume != nil {
		is.resume(name, batch)
	}
	in := is.roster.instances[name]
	switch {
	case in == nil || !in.linked:
	case is.gathering:
		in.backlog = append(in.backlog, batch.List...)
		is.gathered(name)
	default:
		for _, command := range batch.List {
			if is.effects.Broken == nil {
				is.interpreter.execute(in, command)
			}
		}
	}
}

func (is *instances) lost(name string) {
	in := is.roster.instances[name]
	if in == nil || !in.linked {
		return
	}
	in.linked, in.backlog = false, nil
	if is.handingOver {
		return
	}
	for _, conn := range inOrder(in.connections) {
		is.flow.forgetHeld(conn)
	}
	if len(in.connections) == 0 {
		is.dismiss(in)
		return
	}
	is.timers.set(&in.grace, is.now.Add(link.Grace), func() {
		is.notice(slog.LevelWarn, "an instance is gone; its consumers' messages return and its client ids are free",
			"instance", name, "connections", len(in.connections))
		is.dismiss(in)
	})
}

// dismiss gives up on an instance. Its command numbers stay, in case it is only slow.
func (is *instances) dismiss(in *instance) {
	for _, conn := range inOrder(in.connections) {
		is.connections.close(conn)
	}
	clear(in.connections)
	is.ledger.Dismiss(in.books)
	delete(is.roster.instances, in.name)
}

// gather starts a new owner's wait for the instances named in the log.
func (is *instances) gather() {
	is.gathering, is.missing = true, map[string]bool{is.options.Instance: true}
	is.timers.set(&is.deadline, is.now.Add(gatherPatience), is.endGathering)
	for _, name := range is.ledger.Expected() {
		if name != is.options.Replaced {
			is.missing[name] = true
		}
	}
}

func (is *instances) gathered(name string) {
	if delete(is.missing, name); len(is.missing) == 0 {
		is.endGathering()
	}
}

func (is *instances) endGathering() {
	is.deadline.stop()
	is.recents.whenRestored(is.serve)
}

func (is *instances) serve() {
	is.gathering = false
	is.ledger.StopExpecting()
	for _, in := range inOrder(is.roster.instances) {
		backlog := in.backlog
		in.backlog = nil
		is.handle(in.name, link.Commands{List: backlog})
	}
	is.schedule.arm()
	is.cleanUp.dropOrphansLater()
}

// resume starts an instance's new link. Whatever the shard believed of its
// connections is replaced by what the instance itself says, so a new owner and
// a mended link are the same case.
func (is *instances) resume(name string, batch link.Commands) {
	in := is.find(name)
	in.grace.stop()
	in.books.Relink(batch)
	in.linked, in.events, in.backlog = true, link.Events{}, nil
	in.resentThrough, in.givenToCrashed = batch.Resume.High, batch.Resume.GivenToCrashed
	in.linkedLate = !in.books.IsPresent() && name != is.options.Instance
	in.overdue = in.overdue || in.linkedLate
	is.ledger.SetPresent(in.books, name != is.options.Instance)

	known := in.liveConsumers()
	for _, conn := range inOrder(in.connections) {
		is.connections.suspend(conn)
	}
	clear(in.connections)
	for _, r := range batch.Resume.Connections {
		is.connections.resume(in, r)
	}
	is.advisor.consumersReplaced(known, in.liveConsumers())
	if !is.gathering {
		is.cleanUp.dropOrphansLater()
	}
}

func (is *instances) find(name string) *instance {
	if is.roster.instances[name] == nil {
		is.roster.instances[name] = &instance{name: name, books: is.ledger.Admit(name),
			connections: map[uint64]*connection{}, consumers: map[uint64]*consumer{}}
	}
	return is.roster.instances[name]
}
