package mysqlsink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	protocol "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
)

const (
	primaryIndex = "PRIMARY"
	// counterIndex stands in, until the indexes are built, for the one that an auto-increment column needs.
	counterIndex = reservedPrefix + "counter"
	// cascadeIndex starts the name of one that stands in, until then, for a unique index on a foreign key.
	cascadeIndex = reservedPrefix + "cascade"
)

// BuildKeys finds the primary keys built, since Create does that. It builds the indexes by which
// cascades find their rows, each of which would otherwise read a whole table during the replay.
func (w *writer) BuildKeys(ctx context.Context, tables []change.Table) error {
	return w.yielding(ctx, func() error {
		for i := range tables {
			if err := w.indexReferences(ctx, &tables[i]); err != nil {
				return fmt.Errorf("index the foreign keys of %s: %w", tables[i].Name, err)
			}
		}
		return nil
	})
}

func (w *writer) indexReferences(ctx context.Context, table *change.Table) error {
	if len(table.References) == 0 {
		return nil
	}
	if owners, err := w.owners(ctx, table.Name.Name); !owners.Made() {
		return err
	}
	for i, reference := range table.References {
		serves := func(columns []int) bool {
			return len(columns) >= len(reference.Columns) && slices.Equal(columns[:len(reference.Columns)], reference.Columns)
		}
		if serves(table.Key) {
			continue
		}
		// The rows need not obey a unique index until the replay has ended.
		clause := fmt.Sprintf("KEY %s%d (%s)", cascadeIndex, i, mysqlconn.ColumnList(table, reference.Columns))
		if at := slices.IndexFunc(table.Indexes, func(index change.Index) bool { return !index.Unique && serves(index.Columns) }); at >= 0 {
			clause = table.Indexes[at].Native
		}
		// The server refuses one that is there already, and the job can do without any.
		if err := w.alterTable(ctx, table.Name.Name, []string{"ADD " + clause}); err != nil && !fault.NeedsPerson(err) {
			return err
		}
	}
	return nil
}

func (w *writer) BuildIndexes(ctx context.Context, tables []change.Table) (findings fault.Findings, err error) {
	err = w.yielding(ctx, func() error {
		for i := range tables {
			if err := w.finishTable(ctx, &findings, &tables[i]); err != nil {
				return fmt.Errorf("build the indexes of %s: %w", tables[i].Name, err)
			}
		}
		return nil
	})
	return findings, err
}

func (w *writer) finishTable(ctx context.Context, findings *fault.Findings, table *change.Table) error {
	name := table.Name.Name
	if owners, err := w.owners(ctx, name); !owners.Made() {
		return err
	}
	if shadowsOf(w.id.Job).Has(name) {
		if err := w.shutOutOldSnapshots(ctx, name); err != nil {
			return err
		}
	}
	return w.buildIndexes(ctx, findings, table, table.Indexes)
}

// buildIndexes gives a table those of the indexes that it lacks.
func (w *writer) buildIndexes(ctx context.Context, findings *fault.Findings, table *change.Table, indexes []change.Index) error {
	found, err := w.describe(ctx, table.Name.Name)
	if found == nil {
		return err
	}
	for _, index := range indexes {
		if found.indexFor(index) != nil {
			continue
		}
		err := w.buildIndex(ctx, findings, table, found, index)
		if fault.NeedsPerson(err) {
			findings.Advisef("build it by hand if you need it", "index %s of table %s is left out: %v", index.Name, table.Name, mysqlconn.Cause(err))
		} else if err != nil {
			return err
		}
	}
	for _, index := range found.indexes {
		if strings.HasPrefix(index.name, cascadeIndex) && !slices.ContainsFunc(table.Indexes, func(own change.Index) bool { return own.Name == index.name }) {
			if err := w.alterTable(ctx, found.name, []string{"DROP INDEX " + mysqlconn.Ident(index.name)}); err != nil {
				return err
			}
		}
	}
	isSources := table.Engine == change.MySQL && slices.ContainsFunc(table.Indexes, func(index change.Index) bool { return index.Name == counterIndex })
	if found.index(counterIndex) == nil || isSources {
		return nil
	}
	// The server refuses if no other index has come to start with the column.
	err = w.alterTable(ctx, found.name, []string{"DROP INDEX " + counterIndex})
	if mysqlconn.Code(err) == protocol.ER_WRONG_AUTO_KEY {
		return nil
	}
	return err
}

func (w *writer) buildIndex(ctx context.Context, findings *fault.Findings, table *change.Table, found *sinkTable, index change.Index) error {
	if table.Engine == change.MySQL {
		return w.alterTable(ctx, found.name, []string{"ADD " + index.Native})
	}
	if index.Columns == nil {
		findings.Advisef("build one by hand if you need it", "index %s of table %s is left out: it is not a plain index on columns", index.Name, table.Name)
		return nil
	}
	parts, whole := indexParts(table, found, index.Columns)
	class := "INDEX"
	if index.Unique && whole {
		class = "UNIQUE INDEX"
	} else if index.Unique {
		findings.Advisef("shorten its columns in the sink if you need the constraint", "index %s of table %s is not unique in the sink, which can index only the start of its values", index.Name, table.Name)
	}
	add := func(name string) error {
		return w.alterTable(ctx, found.name, []string{fmt.Sprintf("ADD %s %s (%s)", class, mysqlconn.Ident(name), parts)})
	}
	if validName(index.Name) {
		err := add(index.Name)
		if code := mysqlconn.Code(err); code != protocol.ER_DUP_KEYNAME && code != protocol.ER_WRONG_NAME_FOR_INDEX {
			return err
		}
	}
	return add(spareIndexName(index))
}

// longestPrefix is as much as an index holds of a value that it cannot hold whole.
const longestPrefix = 255

// indexParts lists another engine's columns for an index, and reports whether it holds all of each.
func indexParts(table *change.Table, found *sinkTable, columns []int) (list string, whole bool) {
	lengths := keyLengths(table, columns)
	parts := make([]string, len(columns))
	whole = true
	for i, column := range columns {
		name := table.Columns[column].Name
		parts[i] = mysqlconn.Ident(name)
		if made, length := found.column(name), lengths[column]; made != nil && length > 0 && made.size > length {
			parts[i] += fmt.Sprintf("(%d)", min(length, longestPrefix))
			whole = false
		}
	}
	return strings.Join(parts, ", "), whole
}

// spareIndexName is for an index whose own name the server reserves, or takes for that of another.
func spareIndexName(index change.Index) string { return reservedPrefix + sink.Digest(index.Name) }

// indexFor returns the index that stands for one of the source's, where the case of a name may count.
func (t *sinkTable) indexFor(source change.Index) *sinkIndex {
	if spare := t.index(spareIndexName(source)); spare != nil {
		return spare
	}
	if index := t.index(source.Name); index != nil && index.name == source.Name && index.name != primaryIndex {
		return index
	}
	return nil
}

// outdatedIndexes lists the indexes that Baton built, and that the source has since dropped or redefined.
func (c *conformer) outdatedIndexes() (outdated []*sinkIndex) {
	if !c.made {
		return nil
	}
	gone := c.DroppedIndexes()
	for _, old := range c.Before.Indexes {
		redefined := func(now change.Index) bool { return now.Name == old.Name && now.Native != old.Native }
		if c.After.Engine == change.MySQL && slices.ContainsFunc(c.After.Indexes, redefined) {
			gone = append(gone, old)
		}
	}
	for _, old := range gone {
		if index := c.found.indexFor(old); index != nil {
			outdated = append(outdated, index)
		}
	}
	return outdated
}

// followIndexes is for a change in place. It returns the indexes to build afterwards, which the
// source still has under the name of one that has to go.
func (c *conformer) followIndexes() (rebuilt []change.Index) {
	sameEngine := c.After.Engine == change.MySQL
	for _, gone := range c.DroppedIndexes() {
		index := c.found.indexFor(gone)
		holds := func(column change.Column) bool { return slices.Contains(index.columns, column.Name) }
		goesWithColumn := index != nil && index.unique && slices.ContainsFunc(c.Dropped(), holds)
		if !c.made && !goesWithColumn {
			continue
		}
		successor, renamed := c.successor(gone)
		switch {
		case index == nil:
		case renamed && validName(successor.Name) && c.found.index(successor.Name) == nil:
			c.add("RENAME INDEX %s TO %s", mysqlconn.Ident(index.name), mysqlconn.Ident(successor.Name))
		case sameEngine && successor == nil && !index.unique && !slices.Contains(index.columns, ""):
			// It has lost a column, and the server keeps the rest of it as the source did.
		default:
			c.dropIndex(index)
		}
		// Another engine's description may be ahead of the rows, which a new unique index could then refuse.
		if successor != nil && (sameEngine || renamed || !successor.Unique) {
			rebuilt = append(rebuilt, *successor)
		}
	}
	return rebuilt
}

// successor returns the index that is the same but for its name or, failing that, the one that has its name now.
func (c *conformer) successor(gone change.Index) (index *change.Index, renamed bool) {
	sameColumn := func(was, now int) bool { return c.Origins[now].Column == was }
	for i, now := range c.After.Indexes {
		isNew := !slices.ContainsFunc(c.Before.Indexes, func(old change.Index) bool { return old.Name == now.Name })
		samePlain := gone.Columns != nil && gone.Unique == now.Unique && slices.EqualFunc(gone.Columns, now.Columns, sameColumn)
		sameText := gone.Native != "" && now.Native == strings.Replace(gone.Native, mysqlconn.Ident(gone.Name), mysqlconn.Ident(now.Name), 1)
		if isNew && (samePlain || sameText) {
			return &c.After.Indexes[i], true
		}
		if now.Name == gone.Name {
			index = &c.After.Indexes[i]
		}
	}
	return index, false
}

// displacedIndexes lists the source's indexes that a swap may have taken from a table of the user's:
// those on a column that was added, perhaps as the new name of another, and those on the old key.
func displacedIndexes(before, after *change.Table, found *sinkTable) (displaced []change.Index) {
	for _, index := range after.Indexes {
		names := after.ColumnNames(index.Columns)
		onNewColumn := slices.ContainsFunc(names, func(name string) bool { return before.ColumnIndex(name) < 0 })
		onOldKey := len(names) > 0 && slices.Equal(names, before.ColumnNames(before.Key))
		present := slices.ContainsFunc(found.indexes, func(own *sinkIndex) bool { return slices.EqualFunc(own.columns, names, strings.EqualFold) })
		if (onNewColumn || onOldKey) && !present {
			displaced = append(displaced, index)
		}
	}
	return displaced
}
