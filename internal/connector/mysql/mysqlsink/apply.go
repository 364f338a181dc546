package mysqlsink

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"

	protocol "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
)

// statementBytes is where a statement stops taking rows. Longer ones are no faster.
const statementBytes = 512 << 10

func (w *writer) applyDelta(ctx context.Context, t *target, delta *change.Delta, replay bool) error {
	lenient, err := w.vetDelta(ctx, t, delta)
	if err != nil {
		return err
	}
	if lenient {
		return w.leniently(ctx, func() error { return w.writeDelta(ctx, t, delta, replay) })
	}
	return w.writeDelta(ctx, t, delta, replay)
}

// writeDelta never uses REPLACE or ON DUPLICATE KEY UPDATE: they would merge rows that clash on a
// secondary unique index, and hide a row that should not be there.
func (w *writer) writeDelta(ctx context.Context, t *target, delta *change.Delta, replay bool) error {
	if delta.Truncate {
		if err := w.forgetRemoval(ctx, delta.Table); err != nil {
			return err
		}
		// TRUNCATE would commit the transaction.
		if err := w.Run(ctx, "DELETE FROM "+t.name+t.source.Scope.Where(mysqlconn.Literal)); err != nil {
			return err
		}
	}
	if delta.MarkDeletedAt != nil {
		at := t.columns[t.source.ColumnIndex(change.CommittedAtColumn)].encode(nil, delta.MarkDeletedAt)
		if err := w.Run(ctx, "UPDATE "+t.name+change.MarkDeleted(string(at))+t.source.Scope.Where(mysqlconn.Literal)); err != nil {
			return err
		}
	}
	if len(t.source.Key) == 0 {
		return w.applyKeyless(ctx, t, delta, replay)
	}
	stage := &stage{writer: w, target: t, replay: replay}
	if err := stage.load(ctx, delta); err != nil {
		return err
	}
	deleted, err := w.deleteKeys(ctx, t, delta.Deletes)
	if err != nil {
		return err
	}
	if err := expectRows("delete", len(delta.Deletes), deleted, replay); err != nil {
		return err
	}
	keys := make([]change.Row, len(delta.Upserts))
	for i, row := range delta.Upserts {
		keys[i] = t.source.AppendKey(nil, row)
	}
	if _, err := w.deleteKeys(ctx, t, keys); err != nil {
		return err
	}
	if err := stage.write(ctx); err != nil {
		return err
	}
	if err := w.insert(ctx, t, delta.Inserts); err != nil {
		return err
	}
	return w.insert(ctx, t, delta.Upserts)
}

func expectRows(verb string, wanted, found int, replay bool) error {
	if replay || found == wanted {
		return nil
	}
	return fault.Stopf(fault.Remedyf("let nothing else write to it; then %s", fault.Repair(fault.Resync)), "the sink has diverged from the source: of %d rows to %s, it has %d", wanted, verb, found)
}

// list is a statement with one item for each of many rows. It is sent in as many parts as it takes.
type list struct {
	head, separator, tail string
	items, mostPerPart    int
	// appendItem notes in large the values that it leaves out, if it does.
	appendItem func(sql []byte, item int, large *largeValues) []byte
	// describe names an item's row. It is set for statements that store values, in which a warning is an error.
	describe func(item int) string
}

// send returns the number of rows affected.
func (w *writer) send(ctx context.Context, l list) (affected int, err error) {
	limit := min(statementBytes, w.maxPacket/2)
	defer func() { clear(w.values) }() // they may keep a large row in memory
	for first, end := 0, 0; first < l.items; first = end {
		var large largeValues
		sql := l.appendItem(append(w.statement[:0], l.head...), first, &large)
		for end = first + 1; end < l.items && end-first < l.mostPerPart && len(large) == 0; end++ {
			longer := l.appendItem(append(sql, l.separator...), end, &large)
			if len(longer) > limit || len(large) > 0 {
				large = nil
				break
			}
			sql = longer
		}
		sql = append(sql, l.tail...)
		if cap(sql) <= 4*statementBytes {
			w.statement = sql
		}
		if length := len(sql) + large.bytes(); length+1 >= w.maxPacket && l.describe != nil {
			return 0, w.tooLong(l.describe(first), length, large)
		}
		result, err := large.exec(ctx, w.Conn, sql)
		if l.describe != nil {
			err = explain(w.refuseWarnings(ctx, result, err), func(row int) string { return l.describe(min(first+row, end-1)) })
		}
		if err != nil {
			return 0, err
		}
		affected += int(result.Affected)
	}
	return affected, nil
}

// refuseWarnings fails a statement that the server let pass with a remark: even strict mode rounds
// decimals and cuts trailing spaces.
func (w *writer) refuseWarnings(ctx context.Context, result mysqlconn.Result, err error) error {
	if err != nil || result.Warnings == 0 || w.lenient {
		return err
	}
	warnings, err := w.Query(ctx, "SHOW WARNINGS")
	if err != nil {
		return err
	}
	first := &protocol.MyError{Code: protocol.WARN_DATA_TRUNCATED, State: "01000", Message: "the server changed a value, and kept no warning to say which"}
	if len(warnings) > 0 {
		first.Code, first.Message = uint16(number(warnings[0][1])), warnings[0][2]
	}
	return &fault.Stop{Cause: first}
}

var rowNumber = regexp.MustCompile(`at row (\d+)$`)

// explain adds the row and the remedy to the server's refusal of a value.
func explain(err error, describe func(row int) string) error {
	server, refused := errors.AsType[*protocol.MyError](err)
	if !refused || !fault.NeedsPerson(err) || server.State == "42000" {
		return err
	}
	if server.Code == protocol.ER_DUP_ENTRY {
		return fault.Stopf(fault.Remedyf("if the index is not the source's, drop it and resume the job; otherwise the sink has diverged, so %s", fault.Repair(fault.Resync)), "%w", server)
	}
	remedy := fault.Remedyf("change the sink's column or constraint so that it takes the value, then %s", fault.Resume)
	if match := rowNumber.FindStringSubmatch(server.Message); match != nil && describe != nil {
		return fault.Stopf(remedy, "row %s: %w", describe(max(number(match[1])-1, 0)), server)
	}
	return fault.Stopf(remedy, "%w", server)
}

func (w *writer) insert(ctx context.Context, t *target, rows []change.Row) error {
	return w.insertInto(ctx, t.name, t.quoted(t.written), t, t.written, rows)
}

// insertInto puts some columns of the target's rows into a table, under the given quoted names.
func (w *writer) insertInto(ctx context.Context, table string, names []string, t *target, columns []int, rows []change.Row) error {
	if len(rows) == 0 {
		return nil
	}
	trial := table == trialTable && !w.lenient
	_, err := w.send(ctx, list{
		head: fmt.Sprintf("INSERT INTO %s (%s) VALUES (", table, strings.Join(names, ", ")), separator: "),(", tail: ")",
		items: len(rows), mostPerPart: math.MaxInt,
		appendItem: func(sql []byte, i int, large *largeValues) []byte {
			w.values = rows[i].Values(w.values)
			return t.appendValues(sql, w.values, columns, trial, large)
		},
		describe: func(i int) string { return t.source.DescribeKey(rows[i]) },
	})
	return err
}

func (w *writer) deleteKeys(ctx context.Context, t *target, keys []change.Row) (int, error) {
	if len(keys) == 0 { // the table may have yet to get its key
		return 0, nil
	}
	// Past a certain length the optimizer gives up on the index. It also tests each row that it
	// finds against every alternative, unless they are a list of single values.
	// It would scan a small table too, and so wait for the rows of the task's other sessions.
	index := mysqlconn.Ident(t.found.keyIndex(&t.source).name)
	statement := list{head: fmt.Sprintf("DELETE FROM %[1]s USING %[1]s FORCE INDEX (%[2]s) WHERE ", t.name, index), separator: " OR ", items: len(keys), mostPerPart: 100}
	single := len(t.source.Key) == 1
	if single {
		statement.head += t.names(t.source.Key) + " IN ("
		statement.separator, statement.tail, statement.mostPerPart = ",", ")", 900
	}
	statement.appendItem = func(sql []byte, i int, _ *largeValues) []byte {
		w.values = keys[i].Values(w.values)
		for part, value := range w.values {
			column := &t.columns[t.source.Key[part]]
			if part > 0 {
				sql = append(sql, " AND "...)
			}
			if !single {
				sql = append(append(sql, column.quoted...), '=')
			}
			sql = column.appendValue(sql, value)
		}
		return sql
	}
	return w.send(ctx, statement)
}
