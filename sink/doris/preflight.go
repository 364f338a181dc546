package doris

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/internal/mysqlconn"
	"github.com/baton-cdc/baton/sink"
	"github.com/baton-cdc/baton/task"
)

// Every release takes these names. Which others it takes depends on the release and its settings.
var (
	plainTableName  = regexp.MustCompile(`^[a-zA-Z]\w{0,63}$`)
	plainColumnName = regexp.MustCompile(`^\w+$`)
)

// Inspect implements sink.Sink.
func (s *Sink) Inspect(ctx context.Context, id task.ID, tables []change.Table) (sink.Inspection, error) {
	c, err := newCluster(s.spec.To)
	if err != nil {
		return sink.Inspection{}, err
	}
	defer c.loads.Close()
	first := c.frontends[0]
	inspection := sink.Inspection{Instance: fmt.Sprintf("doris %s %q", first.Address, first.Database), Whole: make([]bool, len(tables))}
	err = c.withCatalog(ctx, func(db *catalog) (err error) {
		inspection.Findings, err = db.inspect(ctx, id.Job, tables, s.spec.TableProperties)
		return err
	})
	if err != nil {
		return inspection, err
	}
	// Aborting a label that nobody has used goes the way of every load, and changes nothing.
	_, err = c.loads.Abort(ctx, "baton_check_"+uuid.NewString())
	if stop, ok := errors.AsType[*fault.Stop](needsPerson(err)); ok {
		inspection.Findings.Problemf(stop.Remedy, "Doris refuses a two-phase Stream Load: %v", stop.Cause)
	} else if err != nil {
		return inspection, fmt.Errorf("reach Stream Load, at the URL's http_port and then at a back end: %w", err)
	}
	return inspection, nil
}

// inspect checks the tables of a job that has written no rows yet.
func (db *catalog) inspect(ctx context.Context, job uuid.UUID, tables []change.Table, properties map[string]string) (findings fault.Findings, err error) {
	if err := db.survey(ctx); err != nil {
		return nil, err
	}
	makes := false
	taken := map[string]string{ownersTable: "Baton's own table"}
	for i := range tables {
		table := &tables[i]
		if other, clash := taken[db.canonical(table.Name.Name)]; clash {
			findings.Problemf("exclude one, and give it a job with another Doris database", "%s and %s would share one table in Doris", table.Name, other)
			continue
		}
		taken[db.canonical(table.Name.Name)] = table.Name.String()
		switch {
		case !checkSource(table, &findings):
		case db.has(table.Name.Name):
			if err := db.checkExisting(ctx, table, &findings); err != nil {
				return nil, err
			}
		default:
			makes = true
			checkNames(table, &findings)
		}
	}
	if makes {
		db.checkProperties(properties, &findings)
	}
	err = db.checkOwners(ctx, job, tables, &findings)
	return findings, err
}

// checkSource reports whether any table in Doris could take this one's rows.
func checkSource(table *change.Table, findings *fault.Findings) bool {
	if len(table.Key) == 0 {
		findings.Problemf("give it a primary key that is not deferrable, or exclude it",
			"%s has no usable key, which Doris needs to replace and delete rows", table.Name)
		return false
	}
	seen := map[string]string{}
	for _, c := range table.Columns {
		if other, clash := seen[strings.ToLower(c.Name)]; clash {
			findings.Problemf("rename one, or exclude the table", "Doris cannot tell the columns %s and %s of %s apart", other, c.Name, table.Name)
			return false
		}
		seen[strings.ToLower(c.Name)] = c.Name
		if c.Absent {
			findings.Advisef("compute it in a view in Doris", "column %s of %s is left out, because the source's log does not carry its values", c.Name, table.Name)
		}
	}
	return true
}

func checkNames(table *change.Table, findings *fault.Findings) {
	const fix = "if it does, look at its settings enable_unicode_name_support and table_name_length_limit"
	if !plainTableName.MatchString(table.Name.Name) {
		findings.Advisef(fix, "Doris may refuse the name of table %s", table.Name)
	}
	for _, c := range table.Columns {
		if !plainColumnName.MatchString(c.Name) {
			findings.Advisef(fix, "Doris may refuse the name of column %q of %s", c.Name, table.Name)
		}
	}
}

func (db *catalog) checkExisting(ctx context.Context, table *change.Table, findings *fault.Findings) error {
	if _, err := db.match(ctx, table, findings); err != nil {
		return err
	}
	name := mysqlconn.Ident(table.Name.Name)
	rows, err := db.query(ctx, "SELECT 1 FROM "+name+" LIMIT 1")
	if len(rows) > 0 {
		findings.Problemf("TRUNCATE TABLE "+name+", or drop it", "table %s in Doris already holds rows", table.Name.Name)
	}
	return err
}

func (db *catalog) checkProperties(properties map[string]string, findings *fault.Findings) {
	if db.cloud && !strings.EqualFold(properties[mergeOnWrite], "false") {
		findings.Problemf(mergeOnReadRemedy, "Doris in cloud mode refuses two-phase commit on merge-on-write tables, and Baton needs it to fence a reader")
	}
	for name := range properties {
		if strings.HasPrefix(name, sequencePrefix) {
			findings.Problemf("remove it from table_properties", "with the property %s, Doris would silently discard changes", name)
		}
	}
}
