package mysqlsource

import (
	"context"
	"fmt"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/transform"
)

func missing(err error) bool { return mysqlconn.Code(err) == gomysql.ER_NO_SUCH_TABLE }

// orChanged turns the error of a statement about a table or column that is gone into source.ErrChanged.
func orChanged(err error) error {
	if missing(err) || mysqlconn.Code(err) == gomysql.ER_BAD_FIELD_ERROR {
		return fmt.Errorf("%w: %w", source.ErrChanged, mysqlconn.Cause(err))
	}
	return err
}

// checkUnchanged returns source.ErrChanged if a table is no longer as it was described.
func (s *Source) checkUnchanged(ctx context.Context, conn *mysqlconn.Conn, tables []change.Table) error {
	changed, err := s.compare(ctx, conn, tables)
	if len(changed) > 0 {
		return fmt.Errorf("%s: %w", tables[changed[0]].Name, source.ErrChanged)
	}
	return err
}

// compare lists the tables that differ from the catalog in a way that matters to a sink.
func (s *Source) compare(ctx context.Context, conn *mysqlconn.Conn, tables []change.Table) (changed []int, err error) {
	columns, err := readColumns(ctx, conn, tables)
	if err != nil {
		return nil, err
	}
	collations, err := readCollations(ctx, conn, tables)
	if err != nil {
		return nil, err
	}
	unmarked, err := s.referrers(ctx, conn, tables)
	if err != nil {
		return nil, err
	}
	var settings variables
	for i := range tables {
		table := &tables[i]
		definition, err := readDefinition(ctx, conn, table.Name)
		if err != nil && !missing(err) {
			return nil, err
		}
		same := err == nil && collations[table.Name.Name] == table.Collation &&
			slices.EqualFunc(table.Columns, columns[table.Name.Name], sameColumn) && defines(definition, table.Columns) && keepsKeys(table, definition)
		same = same && !s.excludesMore(*table, definition)
		if same && s.spec.Mode != job.Snapshot && !sameCascades(table, definition) {
			if settings == nil {
				if settings, err = readVariables(ctx, conn); err != nil {
					return nil, err
				}
			}
			same = settings.logsCascades()
		}
		if !same || len(unmarked[i]) > 0 {
			changed = append(changed, i)
		}
	}
	return changed, nil
}

// excludesMore reports whether a column that is being read has come to depend on an excluded one.
func (s *Source) excludesMore(table change.Table, definition statement.Definition) bool {
	now := table
	now.Columns = slices.Clone(table.Columns)
	for i := range now.Columns {
		clauses := definition.Columns[now.Columns[i].Name]
		now.Columns[i].Native.Generated, now.Columns[i].Native.Default = clauses.Generated, clauses.Default
	}
	now = transform.Redact(s.spec, now)
	return !slices.EqualFunc(table.Columns, now.Columns, func(was, is change.Column) bool { return was.Excluded() || !is.Exclusion.Implied })
}

func sameColumn(a, b change.Column) bool {
	return a.Name == b.Name && a.NotNull == b.NotNull && sameType(a, b)
}

// defines reports whether the definition is of just these columns.
func defines(definition statement.Definition, columns []change.Column) bool {
	return len(columns) == len(definition.Columns) && !slices.ContainsFunc(columns, func(c change.Column) bool {
		_, found := definition.Columns[c.Name]
		return !found
	})
}

// keepsKeys reports whether the rows still obey the table's key and unique indexes. New ones do no harm.
func keepsKeys(table *change.Table, definition statement.Definition) bool {
	enforced := func(name string, columns []int) bool {
		return slices.ContainsFunc(definition.Indexes, func(now statement.Index) bool {
			return now.Unique && (name == "" || now.Name == name) && (columns == nil || slices.Equal(columnIndexes(table, now.Columns), columns))
		})
	}
	return (len(table.Key) == 0 || enforced("", table.Key)) &&
		!slices.ContainsFunc(table.Indexes, func(index change.Index) bool { return index.Unique && !enforced(index.Name, index.Columns) })
}

func sameCascades(table *change.Table, definition statement.Definition) bool {
	cascading := slices.DeleteFunc(slices.Clone(definition.ForeignKeys), func(key statement.ForeignKey) bool { return !key.Cascades() })
	return len(cascading) == len(table.References) && !slices.ContainsFunc(table.References, func(r change.Reference) bool {
		return !slices.ContainsFunc(cascading, func(key statement.ForeignKey) bool {
			return key.Name == r.Name && key.OnDelete == r.OnDelete && key.OnUpdate == r.OnUpdate &&
				slices.Equal(columnIndexes(table, key.Columns), r.Columns) &&
				strings.EqualFold(key.Parent.String(), r.Parent.String()) && slices.EqualFunc(key.ParentColumns, r.ParentColumns, strings.EqualFold)
		})
	})
}
