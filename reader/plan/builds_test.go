package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

func TestBuildsAreSharedAmongTasks(t *testing.T) {
	// An index whose name starts with u is unique.
	indexed := func(name string, indexes ...string) change.Table {
		t := table(name)
		for _, index := range indexes {
			t.Indexes = append(t.Indexes, change.Index{Name: index, Unique: index[0] == 'u'})
		}
		return t
	}
	for _, c := range []struct {
		stage    Stage
		rows     uint64
		parallel bool
		want     string
	}{
		{Keying, 1_000_000, true, "keying-1 a(i j k) c(); keying-2 b(u l)"},
		{Indexing, 1_000_000, true, "indexing-1 b(u l) a(k); indexing-2 a(i j)"},
		{Indexing, 1000, true, "indexing a(i j k) b(u l) c()"},
		{Indexing, 1_000_000, false, "indexing a(i j k) b(u l) c()"},
	} {
		s := newScript(t, needing(sink.Needs{BuildsInParallel: c.parallel}), func(j *Job) { j.Spec.CopyParallelism = 2 })
		s.begin(10, s.fresh(indexed("a", "i", "j", "k"), indexed("b", "u", "l"), indexed("c"))...)
		s.flush()
		for _, table := range s.Run.Tables {
			s.Run.Copied = append(s.Run.Copied, task.TableCopy{Table: table.Name.String(), Rows: c.rows})
		}
		s.enter(c.stage)
		save, err := s.Flush()
		s.ok(err)
		var got []string
		for _, entry := range save.Entries[1:] {
			stored, err := OpenTask(entry)
			s.ok(err)
			got = append(got, list(stored.Path[1], stored.Tables, func(t Table) string {
				return fmt.Sprintf("%s(%s)", t.Name.Name, strings.TrimSpace(list("", t.Source.Indexes, func(i change.Index) string { return i.Name })))
			}))
		}
		s.same(strings.Join(got, "; "), c.want)
	}
}
