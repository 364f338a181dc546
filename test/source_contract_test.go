package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/source/sourcetest"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// sqlSource is a sourcetest.Database in the SQL that all engines share.
type sqlSource struct {
	db   rig.Database
	spec job.Spec
}

func (s *sqlSource) Source() source.Source { return engine.Open(&s.spec, nil).Source }

func (s *sqlSource) Commit(t *testing.T, writes ...sourcetest.Write) {
	statements := []string{"BEGIN"}
	for _, w := range writes {
		statements = append(statements, map[change.Op]string{
			change.Insert: fmt.Sprintf("INSERT INTO t(id, v) VALUES (%d, '%s')", w.ID, w.Value),
			change.Update: fmt.Sprintf("UPDATE t SET v = '%s' WHERE id = %d", w.Value, w.ID),
			change.Delete: fmt.Sprintf("DELETE FROM t WHERE id = %d", w.ID),
		}[w.Op])
	}
	s.db.Exec(t, strings.Join(append(statements, "COMMIT"), "; "))
}

func (s *sqlSource) AddColumn(t *testing.T, name string) {
	s.db.Exec(t, "ALTER TABLE t ADD COLUMN "+name+" int")
}

func TestSourceContract(t *testing.T) {
	t.Parallel()
	for name, analyze := range map[string]string{"postgresql": "ANALYZE t", "mysql": "ANALYZE TABLE t", "mariadb": "ANALYZE TABLE t"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			open := func(t *testing.T) rig.Database { return rig.Source(t, name) }
			flavor, hasXA := map[string]servers.Engine{"mysql": servers.MySQL, "mariadb": servers.MariaDB}[name]
			if hasXA {
				// On the shared server, the XA transactions of other tests would count as pending work.
				server := servers.New(t, servers.Config{Engine: flavor})
				open = func(t *testing.T) rig.Database { return rig.NewMySQL(t, server) }
			}
			sourcetest.Run(t, func(t *testing.T) sourcetest.Database {
				db := open(t)
				rows := make([]string, sourcetest.Rows)
				for i := range rows {
					rows[i] = fmt.Sprintf("(%d, 'first')", i+1)
				}
				db.Exec(t, "CREATE TABLE t(id int PRIMARY KEY, v varchar(20)); INSERT INTO t VALUES "+strings.Join(rows, ", ")+"; "+analyze)
				db.Grant(t, rig.SourceSide)
				url := db.JobURL(db.Addr())
				spec, err := job.FromURLs(url, url, func(string) (string, bool) { return "", false })
				rig.Must(t, err)
				return &sqlSource{db, spec}
			})
		})
	}
}
