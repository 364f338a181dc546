package chaos

import "github.com/baton-cdc/baton/test/servers"

const (
	postgres = servers.PostgreSQL
	mysql    = servers.MySQL
)

// A scenario builds a world.
type scenario struct {
	name    string
	percent int  // its share of the faults
	slow    bool // it needs Python, or many MySQL servers, so only the long run has it
	build   func(*world)
}

var scenarios = []scenario{
	{"cluster", 16, false, func(w *world) {
		w.options.Coordinators, w.options.Readers = 2, 3
		source, sink := w.host(postgres, "source"), w.host(postgres, "sink")
		w.addRestarts(source, sink)
		w.mirror(source, sink)
	}},
	{"mysql", 11, false, func(w *world) {
		source, sink := w.hostOnDisk(mysql, "source"), w.hostOnDisk(mysql, "sink")
		w.addRestarts(source, sink)
		w.mirror(source, sink)
	}},
	{"disks", 11, false, func(w *world) {
		source, sink := w.hostOnDisk(postgres, "source"), w.hostOnDisk(postgres, "sink")
		b := w.mirror(source, sink)
		w.addCoordinatorsDisk()
		w.addReadersDisk(b.job.Sink.(*site))
	}},
	{"cross-engine-tls", 10, false, func(w *world) {
		w.options.TLS, w.roundsPerRare = true, 4
		one, other := w.hostWithTLS(postgres, "source and sink"), w.hostWithTLS(mysql, "source and sink")
		w.addRestarts(one, other)
		w.mirror(one, other)
		w.mirror(other, one)
	}},
	{"kafka", 8, false, func(w *world) {
		w.roundsPerRare = 2
		source := w.eitherSource()
		w.kafkaBank(source, w.kafka())
		w.addReadersDisk(nil)
	}},
	{"failover-postgresql", 7, false, func(w *world) {
		// The source has let go of the log that a sink loses. Its own standby gets each commit before the sink does.
		source, sink := w.siteWithStandby(postgres, "source", false), w.siteWithStandby(postgres, "sink", true)
		w.sqlBank(source, sink).startTellers(source)
	}},
	{"failover-mysql", 5, true, func(w *world) {
		// The source keeps the log that a sink loses, but sends the job commits that its own replica lacks.
		source, sink := w.siteWithStandby(mysql, "source", true), w.siteWithStandby(mysql, "sink", false)
		w.sqlBank(source, sink).startTellers(source)
	}},
	{"doris", 7, false, func(w *world) { w.warehouseBank(w.eitherSource(), w.doris(), "Doris") }},
	{"clickhouse", 4, true, func(w *world) {
		w.roundsPerRare = 2
		w.warehouseBank(w.eitherSource(), w.clickHouse(), "ClickHouse")
	}},
	{"ddl-postgresql", 7, false, func(w *world) {
		source, sink := w.host(postgres, "source"), w.host(postgres, "sink")
		w.addRestarts(source, sink)
		w.mirror(source, sink).addSchemaChanges()
	}},
	{"ddl-mysql", 4, true, func(w *world) {
		both := w.host(mysql, "source and sink")
		w.mirror(both, both).addSchemaChanges()
	}},
	{"cutover-postgresql", 6, false, func(w *world) {
		first, second := w.host(postgres, "source"), w.host(postgres, "sink")
		w.addRestarts(first, second)
		w.cutoverBank(w.site(first), w.site(second))
	}},
	{"cutover-mysql", 4, true, func(w *world) {
		both := w.host(mysql, "source and sink")
		w.cutoverBank(w.site(both), w.site(both))
	}},
}

// mirror opens a bank between two new databases.
func (w *world) mirror(from, to *host) *bank {
	source := w.site(from)
	b := w.sqlBank(source, w.site(to))
	b.errands = append(b.errands, b.resyncJob)
	b.startTellers(source)
	return b
}

// eitherSource is PostgreSQL for odd seeds, and MySQL for even ones.
func (w *world) eitherSource() *site {
	if w.seed%2 == 0 {
		return w.site(w.host(mysql, "source"))
	}
	source := w.host(postgres, "source")
	w.addRestarts(source)
	return w.site(source)
}
