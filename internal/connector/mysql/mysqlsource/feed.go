package mysqlsource

import (
	"bytes"
	"context"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/charset"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/offsets"
)

// This file has what only a sink that keeps every change needs.

// checkFeed is for a foreign key whose cascades are in no log, and so can be no events. Keys seldom
// change, so a new copy will do for those. Deletes are too common for that.
func (p *preflight) checkFeed(child *change.Table, reference *change.Reference) {
	subject := child.Name.String() + " (" + reference.Name + ")"
	const unlogged = "the foreign key %s changes rows of %s without logging them, "
	switch {
	case p.needs.IgnoresCascades:
		p.Findings.Advisef("have consumers follow the parent's events", unlogged+"so the sink gets no events for those rows", reference.Name, child.Name).
			Among("these foreign keys change rows without logging them, so the sink gets no events for those rows", subject)
	case reference.OnDelete != "":
		fix := fault.Remedyf("have the application change those rows itself and remove ON DELETE from the key, or %s. "+
			"For Kafka, `cascades=ignore` in `to` does without those events, as Debezium does; for tables, `write: keep_deleted` follows cascades", fault.Exclude(child.Name))
		p.Findings.Problem(fix, unlogged+"so a delete of their parent would leave the sink without their events", reference.Name, child.Name).
			Among("these foreign keys change rows without logging them, so a delete of their parent would leave the sink without their events", subject)
	default:
		p.Findings.Advisef("keep the parent's keys as they are", unlogged+"so the table is copied again whenever a parent's key changes", reference.Name, child.Name).
			Among("these foreign keys change rows without logging them, so their tables are copied again whenever a parent's key changes", subject)
	}
}

// withoutCascades is the receiver for a sink that needs events.
type withoutCascades struct {
	source.Receiver
	ignores bool
}

func (r withoutCascades) Change(c change.Change) error {
	switch {
	case c.Op != change.Cascade:
		return r.Receiver.Change(c)
	case r.ignores:
		return nil
	default:
		return source.Doubt(c.Table, "a foreign key may have changed its rows, which the log does not show")
	}
}

// forFeed wraps the receiver of a Read.
func (s *stream) forFeed(ctx context.Context, options source.ReadOptions, to source.Receiver) source.Receiver {
	needs := s.session.source.needs
	if !needs.Events {
		return to
	}
	judge := splitJudge{ctx: ctx, stream: s, positions: map[string]offsets.Position{}}
	return source.SkipCopied(withoutCascades{to, needs.IgnoresCascades}, s.session.tables, options, judge)
}

// splitJudge implements source.SplitJudge for one Read.
type splitJudge struct {
	ctx       context.Context
	stream    *stream
	positions map[string]offsets.Position // by boundary
}

func (j splitJudge) Holds(boundary source.Boundary) (_ bool, err error) {
	position := j.positions[string(boundary)]
	if position == nil {
		position, err = offsets.Decode(string(boundary))
		j.positions[string(boundary)] = position
	}
	return j.stream.txn.in(position), err
}

// Reached compares as a copy does, with the key in place of the table.
func (j splitJudge) Reached(index int, row change.Row, bounds []change.Row) (reached int, err error) {
	table := &j.stream.session.tables[index]
	terms, compared := make([]string, len(bounds)), 0
	for i, bound := range bounds {
		terms[i], compared = "("+compareKey(table, ">", ">=", bound)+")", max(compared, len(bound.Values(nil)))
	}
	key := make([]string, compared)
	for i := range key {
		column := &table.Columns[table.Key[i]]
		key[i] = typedLiteral(column, row.At(table.Key[i]).Data) + " AS " + mysqlconn.Ident(column.Name)
	}
	err = j.stream.session.ask(j.ctx, func(ctx context.Context, conn *mysqlconn.Conn) error {
		sum, err := conn.QueryRow(ctx, "SELECT "+strings.Join(terms, " + ")+" FROM (SELECT "+strings.Join(key, ", ")+" LIMIT 1) k")
		if err == nil {
			reached, err = strconv.Atoi(sum[0])
		}
		return err
	})
	return reached, err
}

// typedLiteral spells a value of a row so that it compares as its column does.
func typedLiteral(column *change.Column, value []byte) string {
	switch column.Type.Kind {
	case change.Text:
		collation := column.Native.Collation
		return "CONVERT(_utf8mb4 " + mysqlconn.BytesLiteral(value) + " USING " + charset.Of(collation) + ") COLLATE " + mysqlconn.Ident(collation)
	case change.Date, change.Timestamp, change.Instant:
		return "CAST(" + mysqlconn.Literal(string(bytes.TrimSuffix(value, []byte("+00")))) + " AS DATETIME(6))"
	case change.UUID:
		return "CAST(" + mysqlconn.Literal(string(value)) + " AS UUID)"
	default:
		return boundLiteral(column, value)
	}
}
