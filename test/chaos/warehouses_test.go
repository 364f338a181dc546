package chaos

import (
	"sync/atomic"
	"syscall"
	"time"

	"github.com/baton-cdc/baton/test/fakedoris"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// warehouseBank opens a bank whose sink has no transactions, and so promises to be exact only once it has caught up.
func (w *world) warehouseBank(source *site, sink rig.Database, name string) {
	b := w.openBank(source, sink, true)
	b.job.SinkAddr = w.route("readers to "+name).add(w.t, sink.Addr()).Addr
	b.errands = append(b.errands, b.resyncJob, b.repair, b.repair)
	b.requireEquality(b.spoil)
	b.startTellers(source)
}

// doris starts the stand-in. Its back end is reached by a redirect and not through a link, so it breaks its own requests.
func (w *world) doris() rig.Database {
	cluster, on := fakedoris.Start(w.t, fakedoris.Options{}), &target{name: "Doris"}
	strike := func(step fakedoris.Step, do func(lasts time.Duration) fakedoris.Fault) action {
		return func(lasts time.Duration) bool {
			var struck atomic.Bool
			cluster.SetHook(func(event fakedoris.Event) fakedoris.Fault {
				if event.Step == step && struck.CompareAndSwap(false, true) {
					return do(lasts)
				}
				return fakedoris.Fault{}
			})
			defer cluster.SetHook(nil)
			return within(3*time.Second, struck.Load)
		}
	}
	for _, step := range []fakedoris.Step{fakedoris.DuringLoad, fakedoris.AfterLoad, fakedoris.BeforeCommit, fakedoris.AfterCommit} {
		w.add(1, on, "Doris hangs up during a load", strike(step, func(time.Duration) fakedoris.Fault { return fakedoris.Fault{HangUp: true} }))
		w.add(1, on, "Doris stalls during a load", strike(step, func(lasts time.Duration) fakedoris.Fault {
			time.Sleep(lasts)
			return fakedoris.Fault{}
		}))
	}
	return rig.NewDoris(w.t, cluster.URL())
}

func (w *world) clickHouse() rig.Database {
	engine, on := servers.NewClickHouse(w.t), &target{name: "ClickHouse"}
	w.add(3, on, "freeze ClickHouse", freeze(func(signal syscall.Signal) { engine.Signal(signal) }))
	w.addRare(on, "crash ClickHouse", excuses{}, span(func() { engine.Kill() }, engine.Restart))
	return rig.NewClickHouse(w.t, engine.URL())
}
