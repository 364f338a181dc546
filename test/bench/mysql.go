package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// unsynced is for a server that does not sync each commit.
var unsynced = map[string]string{"sync_binlog": "0", "innodb_flush_log_at_trx_commit": "2"}

func init() {
	workloads["mysql-insert"] = workload{about: "drain 500,000 of sysbench's rows, inserted as `sysbench prepare` does", round: mysqlInsert}
	workloads["mysql-oltp"] = workload{about: "drain 50,000 transactions of sysbench oltp_write_only, beside a replica that does not sync", round: func(r *round) {
		mysqlOLTP(r, "mysql-oltp", unsynced)
	}}
	workloads["mysql-oltp-synced"] = workload{about: "the same, beside a replica that syncs each commit", round: func(r *round) { mysqlOLTP(r, "mysql-oltp-synced", nil) }}
}

func mysqlServer(r *round, settings map[string]string) *servers.Server {
	return servers.New(r, servers.Config{Engine: servers.MySQL, Durable: true, Settings: settings})
}

// mysqlSource returns a new server's database with so many rows in sysbench's table. It only makes
// the load, so it need not sync.
func mysqlSource(r *round, rows int) rig.MySQL {
	source := rig.NewMySQL(r, mysqlServer(r, unsynced))
	finishSysbench(r, sysbench(r, source.Database, rows, "prepare"))
	source.Exec(r, doneTable)
	return source
}

func mysqlJob(r *round, rows int) (*rig.Job, rig.MySQL) {
	source := mysqlSource(r, rows)
	return rig.NewJob(r, source, rig.NewMySQL(r, mysqlServer(r, nil))), source
}

func sysbench(r *round, db *servers.Database, rows int, args ...string) *servers.Process {
	host, port, err := net.SplitHostPort(db.Server.Addr)
	rig.Must(r, err)
	return servers.Spawn(r, exec.Command(filepath.Join(servers.Tool(r, "sysbench"), "sysbench"), append([]string{
		"oltp_write_only", "--mysql-host=" + host, "--mysql-port=" + port, "--mysql-user=root", "--mysql-db=" + db.Name,
		fmt.Sprint("--table-size=", rows), "--rand-type=uniform", "--rand-seed=1", "--time=0",
	}, args...)...))
}

func finishSysbench(r *round, p *servers.Process) {
	if !p.State().Success() {
		r.Fatalf("sysbench: %v\n%s", p.State(), p.Output())
	}
}

func mysqlInsert(r *round) {
	job, source := mysqlJob(r, 0)
	drainBinlog(r, "mysql-insert", job, source, nil, insertSysbenchRows(r, source, r.scaled(500_000)))
}

// insertSysbenchRows makes rows in another database, and returns the function that inserts them.
func insertSysbenchRows(r *round, source rig.MySQL, rows int) func() {
	const perTransaction = 2700 // about what `sysbench prepare` sends at a time
	seed := source.Server.Database(r)
	finishSysbench(r, sysbench(r, seed, rows, "prepare"))
	return func() {
		for first := 1; first <= rows; first += perTransaction {
			source.Exec(r, fmt.Sprintf("INSERT INTO sbtest1 SELECT * FROM %s.sbtest1 WHERE id >= %d ORDER BY id LIMIT %d", seed.Name, first, perTransaction))
		}
	}
}

func mysqlOLTP(r *round, name string, replicaSettings map[string]string) {
	rows := r.scaled(500_000)
	job, source := mysqlJob(r, rows)
	drainBinlog(r, name, job, source, replicaSettings, func() {
		finishSysbench(r, sysbench(r, source.Database, rows, "--threads=4", fmt.Sprint("--events=", r.scaled(50_000)), "run"))
	})
}

// drainBinlog has Baton and a native replica each drain what write adds to the source.
func drainBinlog(r *round, name string, job *rig.Job, source rig.MySQL, replicaSettings map[string]string, write func()) {
	r.catchUp(job)

	server := mysqlServer(r, replicaSettings)
	host, port, err := net.SplitHostPort(source.Addr())
	rig.Must(r, err)
	executed := source.Exec(r, "SELECT @@gtid_executed")[0][0]
	server.Exec(r, fmt.Sprintf(`CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %s, SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1;
		START REPLICA`, host, port))
	replica := rig.MySQL{Database: &servers.Database{Server: server, Name: source.Name}}
	if waited := server.Exec(r, fmt.Sprintf("SELECT WAIT_FOR_EXECUTED_GTID_SET('%s', %f)", executed, rig.Patience.Seconds())); waited[0][0] != "0" {
		r.Fatalf("the replica did not catch up:\n%s", server.Log())
	}
	server.Exec(r, "STOP REPLICA")

	write()
	source.Exec(r, "INSERT INTO done VALUES (1)")
	for _, db := range []rig.Database{source, job.Sink, replica} {
		settle(r, db)
	}
	run := drain(r, replica, func() { server.Exec(r, "START REPLICA") })
	r.race(name, job, peer{name: "replica", sink: replica, run: func() *os.ProcessState { run(); return nil }})
	rig.Must(r, rig.Compare(r, source, job.Sink))
	rig.Must(r, rig.Compare(r, source, replica))
}
