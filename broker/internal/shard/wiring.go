package shard

import (
	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

// wire makes the parts of a shard. Each is handed only parts that were made
// before it, so calls go one way. The agenda carries what must go the other.
func wire(t *turn, ledger *ledger.Ledger) (*Shard, *restorer) {
	agenda := &agenda{}
	directory := &directory{turn: t, byName: map[segment.Destination]*destination{}, durables: map[durableKey]*holder{},
		durablesOf: map[string][]*holder{}}
	roster := newRoster()

	// What is kept, and where.
	memory := &memory{turn: t}
	limits := &limits{turn: t, memory: memory}
	attachments := &attachments{turn: t, agenda: agenda, ledger: ledger}
	chronicler := &chronicler{turn: t, ledger: ledger}
	holdings := &holdings{turn: t, agenda: agenda, attachments: attachments, chronicler: chronicler, ledger: ledger, memory: memory,
		byID: map[state.HolderID]*holder{}, lastNumber: t.options.Epoch << counterBits, arrivals: arrivals{unconfirmed: map[uint64]*[]arrival{}}}
	outflow := &outflow{turn: t, agenda: agenda, memory: memory, roster: roster, carried: map[*segment.Message]bool{}}
	indexes := &indexes{turn: t, memory: memory}
	pager := &pager{turn: t, agenda: agenda, directory: directory, holdings: holdings, indexes: indexes, ledger: ledger,
		memory: memory, outflow: outflow, reads: map[uint64]*read{}}
	shedder := &shedder{turn: t, holdings: holdings, ledger: ledger, memory: memory}
	calls := &calls{turn: t, ledger: ledger, pager: pager}

	// Destinations, and the way in.
	advisor := &advisor{turn: t, agenda: agenda, directory: directory, holdings: holdings, roster: roster}
	subscriptions := &subscriptions{turn: t, advisor: advisor, directory: directory, holdings: holdings, ledger: ledger,
		orphans: map[string]*holder{}, shared: map[string]*holder{}}
	retained := &retainedIndex{turn: t, holdings: holdings, ledger: ledger, memory: memory, pager: pager}
	destinations := &destinations{turn: t, advisor: advisor, attachments: attachments, directory: directory, holdings: holdings,
		ledger: ledger, memory: memory, retained: retained, subscriptions: subscriptions}
	retainer := &retainer{turn: t, holdings: holdings, ledger: ledger, pager: pager}
	recents := &recents{turn: t, retained: retained, retainer: retainer, directory: directory, holdings: holdings, memory: memory, pager: pager}
	router := &router{turn: t, advisor: advisor, destinations: destinations, directory: directory, recents: recents,
		holdings: holdings, ledger: ledger, limits: limits}
	lookahead := &lookahead{turn: t, memory: memory, pager: pager, ready: map[uint64]*cursors.Item{}}
	schedule := &schedule{turn: t, destinations: destinations, directory: directory, holdings: holdings, ledger: ledger,
		limits: limits, lookahead: lookahead, memory: memory, router: router}
	orders := &scheduleOrders{turn: t, destinations: destinations, directory: directory, holdings: holdings, ledger: ledger,
		pager: pager, router: router, schedule: schedule}

	// The way out.
	deadLetters := &deadLetters{turn: t, advisor: advisor, directory: directory, holdings: holdings, pager: pager, router: router,
		schedule: schedule, letters: newLetters(holdings, pager)}
	expiry := &expiry{turn: t, retained: retained, agenda: agenda, deadLetters: deadLetters, holdings: holdings, pager: pager}
	evictor := &evictor{turn: t, advisor: advisor, deadLetters: deadLetters, directory: directory, holdings: holdings,
		pager: pager}
	settler := &settler{turn: t, agenda: agenda, advisor: advisor, calls: calls, deadLetters: deadLetters, directory: directory,
		holdings: holdings, ledger: ledger, pager: pager}
	marks := &marks{turn: t, agenda: agenda, holdings: holdings, ledger: ledger}
	browsers := &browsers{turn: t, agenda: agenda, directory: directory, outflow: outflow, pager: pager}
	dispatcher := &dispatcher{turn: t, advisor: advisor, agenda: agenda, browsers: browsers, deadLetters: deadLetters, directory: directory,
		evictor: evictor, indexes: indexes, marks: marks, outflow: outflow, pager: pager, shedder: shedder}

	// Clients.
	notes := &deviceNotes{turn: t, agenda: agenda, deadLetters: deadLetters, destinations: destinations, directory: directory, holdings: holdings, ledger: ledger,
		subscriptions: subscriptions, sessions: map[string]*deviceSession{}}
	devices := &devices{turn: t, destinations: destinations, directory: directory, ledger: ledger, notes: notes, retained: retained,
		roster: roster, router: router}
	consumers := &consumers{turn: t, advisor: advisor, agenda: agenda, attachments: attachments, browsers: browsers, calls: calls,
		destinations: destinations, directory: directory, recents: recents, holdings: holdings, ledger: ledger, settler: settler,
		marks: marks, subscriptions: subscriptions}
	branches := &branches{turn: t, calls: calls, holdings: holdings, ledger: ledger, pager: pager, router: router,
		schedule: schedule, settler: settler, shedder: shedder, byXID: map[string]*branch{}}
	importer := &importer{turn: t, recents: recents, retained: retained, destinations: destinations, directory: directory, holdings: holdings, ledger: ledger,
		limits: limits, schedule: schedule, subscriptions: subscriptions}
	intake := &intake{turn: t, importer: importer, agenda: agenda, branches: branches, calls: calls, destinations: destinations, ledger: ledger, router: router,
		schedule: schedule, notes: notes, orders: orders, retained: retained, settler: settler}
	flow := &flowControl{turn: t, advisor: advisor, calls: calls, intake: intake, ledger: ledger, limits: limits}
	connections := &connections{turn: t, advisor: advisor, agenda: agenda, calls: calls, consumers: consumers, destinations: destinations,
		devices: devices, directory: directory, flow: flow, ledger: ledger, roster: roster, subscriptions: subscriptions}
	laggards := &laggards{turn: t, advisor: advisor, agenda: agenda, roster: roster}
	cleanUp := &cleanUp{turn: t, destinations: destinations, devices: devices, holdings: holdings, subscriptions: subscriptions}

	// Operators.
	gauges := &gauges{turn: t, branches: branches, directory: directory, flow: flow, holdings: holdings, memory: memory,
		notes: notes, retained: retained, roster: roster}
	surveyor := &surveyor{turn: t, calls: calls, directory: directory, holdings: holdings, pager: pager}
	usher := &usher{turn: t, calls: calls, connections: connections, flow: flow, roster: roster}
	listings := &listings{turn: t, branches: branches, directory: directory, flow: flow, gauges: gauges, holdings: holdings,
		memory: memory, roster: roster}
	statistics := &statistics{turn: t, agenda: agenda, directory: directory, gauges: gauges, listings: listings, roster: roster, router: router}
	explainer := &explainer{turn: t, calls: calls, directory: directory, limits: limits}
	diagnoser := &diagnoser{turn: t, branches: branches, calls: calls, directory: directory, flow: flow, gauges: gauges,
		holdings: holdings, pager: pager}
	stepper := &stepper{turn: t, calls: calls, directory: directory, holdings: holdings, pager: pager, schedule: schedule}
	retainedLister := &retainedLister{turn: t, calls: calls, directory: directory, holdings: holdings, retained: retained, stepper: stepper}
	editor := &editor{turn: t, agenda: agenda, calls: calls, deadLetters: deadLetters, destinations: destinations,
		directory: directory, holdings: holdings, ledger: ledger, marks: marks, router: router, schedule: schedule, stepper: stepper,
		subscriptions: subscriptions}
	replayer := &replayer{turn: t, calls: calls, destinations: destinations, directory: directory, holdings: holdings, ledger: ledger,
		router: router, schedule: schedule}
	operator := &operator{turn: t, replayer: replayer, calls: calls, diagnoser: diagnoser, editor: editor, explainer: explainer, importer: importer,
		listings: listings, retained: retainedLister, stepper: stepper, surveyor: surveyor, usher: usher}

	// The links.
	interpreter := &interpreter{turn: t, agenda: agenda, branches: branches, calls: calls, connections: connections,
		consumers: consumers, destinations: destinations, devices: devices, flow: flow, ledger: ledger, notes: notes, operator: operator, settler: settler,
		roster: roster, subscriptions: subscriptions}
	instances := &instances{turn: t, advisor: advisor, cleanUp: cleanUp, connections: connections, flow: flow, recents: recents,
		interpreter: interpreter, ledger: ledger, roster: roster, schedule: schedule}
	handOver := &handOver{turn: t, recents: recents, holdings: holdings, ledger: ledger, marks: marks, memory: memory,
		pager: pager, roster: roster, shedder: shedder}
	restorer := &restorer{turn: t, branches: branches, destinations: destinations, directory: directory, recents: recents,
		devices: devices, holdings: holdings, retained: retained, schedule: schedule, subscriptions: subscriptions}

	return &Shard{turn: t, ledger: ledger, agenda: agenda, roster: roster, holdings: holdings, pager: pager, shedder: shedder,
		destinations: destinations, expiry: expiry, marks: marks, dispatcher: dispatcher, flow: flow, connections: connections,
		cleanUp: cleanUp, laggards: laggards, gauges: gauges, surveyor: surveyor, statistics: statistics, instances: instances, handOver: handOver}, restorer
}
