package mysqlsink

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	protocol "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
)

// stageTable is temporary, so making and dropping it leaves the transaction open.
const stageTable = reservedPrefix + "stage"

// dropTemporaries removes what a statement that failed leaves behind, and no rollback does.
const dropTemporaries = "DROP TEMPORARY TABLE IF EXISTS " + stageTable + ", " + trialTable + ", " + wantedTable

// makeTemporary makes a table for a target's rows. It adds a primary key, on which some servers insist.
func (w *writer) makeTemporary(ctx context.Context, table string, t *target, columns []string) error {
	return w.Run(ctx, fmt.Sprintf("CREATE TEMPORARY TABLE %s (%s bigint NOT NULL AUTO_INCREMENT PRIMARY KEY, %s) ENGINE = InnoDB ROW_FORMAT = DYNAMIC",
		table, t.spareName("row"), strings.Join(columns, ", ")))
}

func (w *writer) dropTemporary(ctx context.Context, table string) error {
	return w.Run(ctx, "DROP TEMPORARY TABLE IF EXISTS "+table)
}

func (t *sinkTable) stored() []*sinkColumn {
	return slices.DeleteFunc(slices.Clone(t.columns), func(c *sinkColumn) bool { return c.generated })
}

// storedNames lists the stored columns, quoted.
func (t *sinkTable) storedNames() string {
	var names []string
	for _, column := range t.stored() {
		names = append(names, mysqlconn.Ident(column.name))
	}
	return strings.Join(names, ", ")
}

// optionalColumns defines each stored column as one that takes NULL.
func (t *sinkTable) optionalColumns() (definitions []string) {
	for _, column := range t.stored() {
		definitions = append(definitions, mysqlconn.Ident(column.name)+" "+column.definition()+" NULL")
	}
	return definitions
}

// stage applies a delta's Updates and Moves with joins, so that Unchanged values never leave the server.
type stage struct {
	*writer
	target *target
	replay bool
	shapes []*shape
}

// These name the stage's own columns.
func (s *stage) shapeColumn() string       { return s.target.spareName("shape") }
func (s *stage) foundColumn() string       { return s.target.spareName("found") }
func (s *stage) keyColumn(part int) string { return s.target.spareName(fmt.Sprint("key", part)) }

// shape is the staged rows that one statement can serve.
type shape struct {
	number int
	moved  bool
	given  []*sinkColumn // the others keep their values
	rows   int
}

// load fills the stage, and reads what the Moves need.
func (s *stage) load(ctx context.Context, delta *change.Delta) error {
	t := s.target
	rows := slices.Clip(delta.Updates)
	for _, move := range delta.Moves {
		rows = append(rows, move.Row)
	}
	if len(rows) == 0 {
		return nil
	}
	names := []string{s.shapeColumn()}
	definitions := append(t.found.optionalColumns(), s.shapeColumn()+" int NOT NULL", s.foundColumn()+" boolean NOT NULL DEFAULT FALSE")
	for part, column := range t.source.Key {
		names = append(names, s.keyColumn(part))
		definitions = append(definitions, names[part+1]+" "+t.columns[column].definition()+" NULL")
	}
	if err := s.makeTemporary(ctx, stageTable, t, definitions); err != nil {
		return err
	}
	shapes := s.sortIntoShapes(rows, len(delta.Updates))
	_, err := s.send(ctx, list{
		head:      fmt.Sprintf("INSERT INTO %s (%s, %s) VALUES (", stageTable, strings.Join(names, ", "), t.names(t.written)),
		separator: "),(", tail: ")", items: len(rows), mostPerPart: math.MaxInt,
		appendItem: func(sql []byte, i int, large *largeValues) []byte {
			s.values = rows[i].Values(s.values)
			sql = append(strconv.AppendInt(sql, int64(shapes[i].number), 10), ',')
			for part, column := range t.source.Key {
				key := s.values[column]
				if shapes[i].moved {
					key = delta.Moves[i-len(delta.Updates)].From.At(part)
				}
				sql = append(t.columns[column].appendValue(sql, key), ',')
			}
			return t.appendValues(sql, s.values, t.written, false, large)
		},
		describe: func(i int) string { return t.source.DescribeKey(rows[i]) },
	})
	if err != nil {
		return err
	}
	return s.each(true, func(moves *shape) error { return s.complete(ctx, moves) })
}

// sortIntoShapes returns the shape of each row. Those from firstMove on are moves.
func (s *stage) sortIntoShapes(rows []change.Row, firstMove int) []*shape {
	shapes := make([]*shape, len(rows))
	known := map[string]*shape{}
	var states []byte
	for i, row := range rows {
		s.values = row.Values(s.values)
		states = strconv.AppendBool(states[:0], i >= firstMove)
		for _, value := range s.values {
			states = append(states, byte(value.State&change.Unchanged))
		}
		if shapes[i] = known[string(states)]; shapes[i] == nil {
			shapes[i] = &shape{number: len(s.shapes), moved: i >= firstMove}
			for _, column := range s.target.written {
				if s.values[column].State != change.Unchanged {
					shapes[i].given = append(shapes[i].given, s.target.columns[column].sinkColumn)
				}
			}
			known[string(states)], s.shapes = shapes[i], append(s.shapes, shapes[i])
		}
		shapes[i].rows++
	}
	return shapes
}

func (s *stage) each(moved bool, do func(*shape) error) error {
	for _, shape := range s.shapes {
		if shape.moved == moved {
			if err := do(shape); err != nil {
				return err
			}
		}
	}
	return nil
}

// join pairs the shape's rows, as s, with the target's, as t.
func (s *stage) join(rows *shape) string {
	conditions := []string{fmt.Sprintf("s.%s = %d", s.shapeColumn(), rows.number)}
	for part, column := range s.target.source.Key {
		conditions = append(conditions, fmt.Sprintf("t.%s = s.%s", s.target.columns[column].quoted, s.keyColumn(part)))
	}
	index := mysqlconn.Ident(s.target.found.keyIndex(&s.target.source).name)
	return fmt.Sprintf("%s s STRAIGHT_JOIN %s t FORCE INDEX (%s) ON %s", stageTable, s.target.name, index, strings.Join(conditions, " AND "))
}

func assignment(to, from string, column *sinkColumn) string {
	return fmt.Sprintf("%s.%[3]s = %[2]s.%[3]s", to, from, mysqlconn.Ident(column.name))
}

// updateJoin assigns to the rows of a join, which must all be there.
func (s *stage) updateJoin(ctx context.Context, rows *shape, assignments []string) error {
	result, err := s.Exec(ctx, "UPDATE "+s.join(rows)+" SET "+strings.Join(assignments, ", "))
	if err = s.refuseWarnings(ctx, result, err); err != nil {
		return explain(err, nil)
	}
	return expectRows("update", rows.rows, int(result.Affected), s.replay)
}

// complete copies into the staged rows the values that they were not given.
func (s *stage) complete(ctx context.Context, rows *shape) error {
	assignments := []string{"s." + s.foundColumn() + " = TRUE"}
	for _, column := range s.target.found.stored() {
		if !slices.Contains(rows.given, column) {
			assignments = append(assignments, assignment("s", "t", column))
		}
	}
	return s.updateJoin(ctx, rows, assignments)
}

func (s *stage) update(ctx context.Context, rows *shape) error {
	var assignments []string
	for _, column := range s.target.found.stored() {
		switch {
		case slices.Contains(rows.given, column) && !s.target.isKey(column):
			assignments = append(assignments, assignment("t", "s", column))
		case column.setWhenUpdated && s.target.isWritten(column):
			assignments = append(assignments, assignment("t", "t", column))
		}
	}
	if len(assignments) == 0 { // the rows must still be there
		assignments = append(assignments, fmt.Sprintf("s.%s = s.%[1]s", s.shapeColumn()))
	}
	return s.updateJoin(ctx, rows, assignments)
}

// write changes the target, which has by now lost the rows that the delta deletes.
func (s *stage) write(ctx context.Context) error {
	if len(s.shapes) == 0 {
		return nil
	}
	reinsert := s.shapes[len(s.shapes)-1].moved
	err := s.each(false, func(updates *shape) error { return s.update(ctx, updates) })
	if mysqlconn.Code(err) == protocol.ER_DUP_ENTRY {
		// The server checks a unique index row by row, so rows that trade values must all leave the
		// table before any comes back. Only the failed statement was rolled back.
		reinsert = true
		err = s.each(false, func(updates *shape) error {
			if err := s.complete(ctx, updates); err != nil {
				return err
			}
			return s.Run(ctx, "DELETE t FROM "+s.join(updates))
		})
	}
	if err == nil && reinsert {
		err = s.insertCompleted(ctx)
	}
	if err != nil {
		return err
	}
	return s.dropTemporary(ctx, stageTable)
}

func (s *stage) insertCompleted(ctx context.Context) error {
	result, err := s.Exec(ctx, fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s WHERE %s", s.target.name, s.target.found.storedNames(), stageTable, s.foundColumn()))
	return explain(s.refuseWarnings(ctx, result, err), nil)
}

func (t *target) isKey(column *sinkColumn) bool {
	return slices.ContainsFunc(t.source.Key, func(i int) bool { return t.columns[i].sinkColumn == column })
}

func (t *target) isWritten(column *sinkColumn) bool {
	return slices.ContainsFunc(t.written, func(i int) bool { return t.columns[i].sinkColumn == column })
}
