package chaos

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// kafka starts a real broker for the long run, and otherwise a stand-in. Clients go to the address that a broker
// advertises, so that is a link's.
func (w *world) kafka() (addr string) {
	r := w.route("readers to Kafka")
	via := func(addr string) string { return r.add(w.t, addr).Addr }
	if !long() {
		return rig.FakeKafka(w.t, kfake.ListenFn(func(network, _ string) (net.Listener, error) {
			listener, err := net.Listen(network, servers.FreeAddr(w.t))
			if err != nil {
				return nil, err
			}
			advertised, err := net.ResolveTCPAddr(network, via(listener.Addr().String()))
			return advertising{listener, advertised}, err
		})).ListenAddrs()[0]
	}
	broker, on := servers.NewKafkaBehind(w.t, servers.QuickJava, via), &target{name: "Kafka"}
	w.add(3, on, "freeze Kafka", freeze(broker.Signal))
	w.addRare(on, "crash Kafka", excuses{}, func(time.Duration) bool {
		broker.CrashAndRestart(w.t)
		return true
	})
	return r.links[0].Addr
}

type advertising struct {
	net.Listener
	addr net.Addr
}

func (l advertising) Addr() net.Addr { return l.addr }

// kafkaBank opens a bank whose topics are read from their start after each round.
func (w *world) kafkaBank(source *site, addr string) {
	topics := rig.NewKafka(w.t, addr, "format=json-schemaless&partitions=2")
	b := w.openBank(source, topics, false)
	b.errands = append(b.errands, b.resyncJob)
	b.startTellers(source)

	events := func(table string) []rig.Event {
		return topics.Events(w.t, topics.Topic(rig.Table{Schema: source.schema(), Name: table}))
	}
	repeatLast := func(table, op string) func() {
		return func() {
			all := slices.DeleteFunc(events(table), func(e rig.Event) bool { return e.Op != op })
			last := all[len(all)-1].Record
			producer := topics.Consumer(w.t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
			again := &kgo.Record{Topic: last.Topic, Partition: last.Partition, Key: last.Key, Value: last.Value}
			rig.Must(w.t, producer.ProduceSync(w.t.Context(), again).FirstErr())
		}
	}
	b.requireEquality(repeatLast("journal", "c"))
	b.oracles = append(b.oracles,
		oracle{"readings of the journal's topic", func() error { return journalInOrder(events("journal")) }, repeatLast("journal", "c")},
		oracle{"readings of the topics of keyed tables", func() error {
			return cmp.Or(versionsInOrder(events("accounts"), "version"), versionsInOrder(events("tellers"), "n"))
		}, repeatLast("tellers", "u")})
}

func number(e rig.Event, field string) int {
	row := e.After
	if row == nil {
		row = e.Before
	}
	n, _ := strconv.Atoi(rig.Text(row[field])) // a zero is out of order
	return n
}

func misplaced(e rig.Event, format string, args ...any) error {
	return fmt.Errorf("%s, partition %d, offset %d: %s: %s", e.Topic, e.Partition, e.Offset, fmt.Sprintf(format, args...), e.Value)
}

// journalInOrder requires that each streamed entry is the next after those that the topic holds for its teller.
func journalInOrder(events []rig.Event) error {
	held := map[int]int{}
	for _, e := range events {
		teller := number(e, "teller")
		if e.Op == "c" && number(e, "n") != held[teller]+1 {
			return misplaced(e, "the topic holds %d entries of this teller", held[teller])
		}
		switch e.Op {
		case "c", "r":
			held[teller]++
		case "d":
			held[teller]--
		}
	}
	return nil
}

// versionsInOrder requires that each update of a key raises its version by one, and that no event takes it back.
func versionsInOrder(events []rig.Event, version string) error {
	last := map[int]int{}
	for _, e := range events {
		if e.After == nil {
			continue
		}
		id, now := number(e, "id"), number(e, version)
		if e.Op == "u" && now != last[id]+1 || e.Op == "c" && now <= last[id] || now < last[id] {
			return misplaced(e, "the row was at version %d", last[id])
		}
		last[id] = now
	}
	return nil
}
