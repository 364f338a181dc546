package pgsink_test

import (
	"fmt"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestTableThatIsAlteredMeanwhileIsCheckedAgain(t *testing.T) {
	tables := []change.Table{{Name: change.Name{Schema: "public", Name: "t"}, Engine: change.MySQL, Columns: []change.Column{
		{Name: "price", Type: change.Type{Kind: change.Decimal, Size: 10, Scale: 4}},
	}}}
	inserts := func(rows int) *change.Batch {
		var delta change.Delta
		for range rows {
			delta.Inserts = append(delta.Inserts, change.Row(nil).AppendString("2.3456"))
		}
		return &change.Batch{Deltas: []*change.Delta{&delta}}
	}
	for clause, phrase := range map[string]string{"ALTER price TYPE numeric(8,2)": "numeric(8,2)", "SET UNLOGGED": "unlogged"} {
		db := rig.NewPostgres(t, servers.Shared(t, servers.PostgreSQL))
		ctx, writer := t.Context(), claimStream(t, db)
		rig.Must(t, writer.Create(ctx, tables))
		rig.Must(t, writer.Use(ctx, tables))
		db.Exec(t, "ALTER TABLE t ADD note text")
		rig.Must(t, writer.Apply(ctx, inserts(1)))
		rig.Must(t, writer.Rollback(ctx))

		db.Exec(t, "ALTER TABLE t "+clause)
		wantRestart := func(err error) {
			t.Helper()
			if err == nil || fault.NeedsPerson(err) {
				t.Fatalf("after %s: got %v, want an error that is retried", clause, err)
			}
			rig.Must(t, rig.Mentions(err.Error(), "has been altered"))
			rig.Must(t, writer.Rollback(ctx))
		}
		wantRestart(writer.AdvanceCounters(ctx, nil))
		wantRestart(writer.Apply(ctx, inserts(1)))
		wantRestart(writer.Apply(ctx, inserts(1000)))
		rig.Must(t, rig.Mentions(fmt.Sprint(writer.Use(ctx, tables)), phrase))
	}
}
