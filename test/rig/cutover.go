package rig

import (
	"fmt"
	"strings"

	"github.com/baton-cdc/baton/test/servers"
)

// GrantCutover gives the job's roles the documented privileges for cutting it over and back, on what exists now.
func (j *Job) GrantCutover() {
	t := j.t
	t.Helper()
	j.granted = true
	for _, db := range []Database{j.Source, j.Sink} {
		db.Grant(t, SinkSide)
		db.Grant(t, SourceSide)
		switch db := db.(type) {
		case Postgres:
			db.Exec(t, fmt.Sprintf("ALTER DATABASE %s OWNER TO %s; GRANT pg_signal_backend TO %[2]s", db.Name, db.Role()))
		case MySQL:
			kill := "CONNECTION_ADMIN"
			if db.Server.Engine == servers.MariaDB {
				kill = "CONNECTION ADMIN"
			}
			db.Exec(t, fmt.Sprintf("GRANT PROCESS, %s ON *.* TO %s; SET GLOBAL log_bin_trust_function_creators = 1", kill, db.Role()))
		}
	}
}

// Reversed returns the job that streams back after `baton cutover --reverse`.
func (j *Job) Reversed() *Job {
	reversed := *j
	reversed.Source, reversed.Sink, reversed.SourceAddr, reversed.SinkAddr = j.Sink, j.Source, j.SinkAddr, j.SourceAddr
	var wasReverse bool
	if reversed.Name, wasReverse = strings.CutSuffix(j.Name, "-reverse"); !wasReverse {
		reversed.Name += "-reverse"
	}
	return &reversed
}

// Launch starts `baton VERB JOB FLAGS` without waiting for it.
func (j *Job) Launch(verb string, flags ...string) *Node {
	j.t.Helper()
	return Launch(j.t, "baton "+verb, "baton", j.env(), append([]string{verb, j.Name}, flags...)...)
}
