package pgsource

import (
	"context"
	"errors"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
)

// Counters implements source.Source.
func (s *Source) Counters(ctx context.Context, id task.ID, tables []change.Table) (counters []change.Counter, err error) {
	err = s.server.Do(ctx, id.Session(), "reading sequences", func(conn *pg.Conn) error {
		oids, err := resolve(ctx, conn, tables)
		if err == nil {
			counters, err = readCounters(ctx, conn, tables, oids)
		}
		return err
	})
	return counters, err
}

func (l *log) Counters(ctx context.Context) (counters []change.Counter, err error) {
	err = l.use("reading sequences", func() error {
		counters, err = readCounters(ctx, l.conn, l.tables, l.oids())
		return err
	})
	return counters, err
}

// readCounters tries again after a server's error, since a sequence can be renamed or dropped between its two queries.
func readCounters(ctx context.Context, conn *pg.Conn, tables []change.Table, oids []uint32) (counters []change.Counter, err error) {
	const attempts = 3
	for range attempts {
		if counters, err = tryCounters(ctx, conn, tables, oids); pg.Code(err) == "" {
			return counters, err
		}
	}
	return nil, errors.New(err.Error()) // without its code, which would stop the job
}

func tryCounters(ctx context.Context, conn *pg.Conn, tables []change.Table, oids []uint32) (counters []change.Counter, err error) {
	used, err := conn.ColumnSequences(ctx, oids)
	if err != nil {
		return nil, err
	}
	sequences := make([]pg.Sequence, len(used))
	for i := range used {
		sequences[i] = used[i].Sequence
	}
	values, err := conn.SequenceValues(ctx, sequences)
	if err != nil {
		return nil, err
	}
	places := map[uint32]int{}
	for i, oid := range oids {
		places[oid] = i
	}
	for _, s := range used {
		table := places[s.Table]
		column := tables[table].ColumnIndex(s.Column)
		now, known := values[s.OID]
		if column < 0 || !known {
			continue
		}
		counter := change.Counter{Table: table, Column: column, Last: now.Value, Sequence: s.Describe(now)}
		if !now.Called && s.Increment > 0 && now.Value > 0 {
			counter.Last-- // for an engine whose counters only rise from 1, one at a time
		}
		counters = append(counters, counter)
	}
	return counters, nil
}

// checkSequences advises on the sequences whose values the role cannot read.
func checkSequences(ctx context.Context, conn *pg.Conn, selected []access, oids []uint32, findings *fault.Findings) error {
	sequences, err := conn.ColumnSequences(ctx, oids)
	for _, s := range sequences {
		if role := selected[0].Role; !s.Selects {
			findings.Advise(sourceFix("GRANT SELECT ON SEQUENCE "+pg.Qualified(s.FullName())+" TO "+role),
				"source role %s may not read sequence %s, so the sink's may stay behind it", role, s.FullName()).
				Among("source role "+role+" may not read these sequences, so the sink's may stay behind them", s.FullName().String())
		}
	}
	return err
}
