package mysqlsource

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/charset"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// ReadSink returns a reader of some tables of a job's sink, which may be shadows.
func ReadSink(url job.URL, tables []change.Name) source.Reader {
	s := New(&job.Spec{From: url, Mode: job.Snapshot}, sink.Needs{})
	s.sinkTables = map[string]bool{}
	for _, table := range tables {
		s.sinkTables[strings.ToLower(table.Name)] = true
	}
	return s
}

// Head implements source.Observer.
func (s *Source) Head(ctx context.Context, id task.ID, like offsets.Position) (offsets.Position, error) {
	conn, err := s.connect(ctx, id)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return head(ctx, conn, like)
}

// Pending implements source.Observer. It reads the log as a job of its own would.
func (s *Source) Pending(ctx context.Context, id task.ID, _ uuid.UUID, tables []change.Table, checkpoint, head offsets.Position) (bool, error) {
	conn, err := s.connect(ctx, id)
	if err != nil {
		return false, err
	}
	settings, err := readVariables(ctx, conn)
	conn.Close()
	if err != nil {
		return false, err
	}
	from := offsets.Checkpoint{Position: checkpoint}
	if from.SourceState, err = (sourceState{Format: sourceStateFormat, LogsCascades: settings.logsCascades()}).encode(); err != nil {
		return false, err
	}
	log, err := s.Follow(ctx, id, tables, from)
	if err != nil {
		return false, err
	}
	defer log.Close()
	watch := lookout{head: head}
	err = log.Read(ctx, source.ReadOptions{}, &watch)
	// The job itself knows the XA transactions that were prepared at its checkpoint. Here they could have changed anything.
	if errors.As(err, new(*source.Reshaped)) || errors.Is(err, errUnseenXA) {
		return true, nil
	}
	if !errors.Is(err, errSeenEnough) {
		return false, err
	}
	return watch.changed, nil
}

var errSeenEnough = errors.New("the log has been read far enough")

// lookout is a source.Receiver that ends the read at the first change, or at a position.
type lookout struct {
	head    offsets.Position
	changed bool
}

func (l *lookout) Change(change.Change) error {
	l.changed = true
	return errSeenEnough
}

func (l *lookout) Commit(reached offsets.Checkpoint) error {
	if reached.Position.Covers(l.head) {
		return errSeenEnough
	}
	return nil
}

func (*lookout) Heard(bool) {}

type seeker struct {
	*mysqlconn.Conn
	source   *Source
	charsets charsets
	codecs   map[change.Name][]codec
}

// Seek implements source.Reader.
func (s *Source) Seek(ctx context.Context, id task.ID) (source.Seeker, error) {
	conn, err := s.connect(ctx, id)
	if err != nil {
		return nil, err
	}
	return &seeker{conn, s, charsets{}, map[change.Name][]codec{}}, nil
}

func (s *seeker) Find(ctx context.Context, table *change.Table, keys []change.Row, emit func(change.Row) error) error {
	alternatives := make([]string, len(keys))
	for i, key := range keys {
		conditions := make([]string, len(table.Key))
		for place, value := range key.Values(nil) {
			column := &table.Columns[table.Key[place]]
			literal, err := keyLiteral(column, value.Data)
			if err != nil {
				return err
			}
			conditions[place] = mysqlconn.Ident(column.Name) + " = " + literal
		}
		alternatives[i] = strings.Join(conditions, " AND ")
	}
	if s.codecs[table.Name] == nil {
		err := s.Run(ctx, "SET character_set_results = utf8mb4")
		if err == nil {
			s.codecs[table.Name], err = s.charsets.codecs(ctx, s.Conn, table)
		}
		if err == nil {
			err = s.Run(ctx, "SET character_set_results = binary")
		}
		if err != nil {
			return err
		}
	}
	filter, err := s.source.filterSQL(table)
	if err != nil {
		return err
	}
	return copyWhere(ctx, s.Conn, table, "("+strings.Join(alternatives, " OR ")+") AND "+filter, s.codecs[table.Name], emit)
}

// keyLiteral spells a value that may come from another database, and need not be of its kind.
func keyLiteral(column *change.Column, value []byte) (string, error) {
	// In other character sets, several codes can stand for one character.
	if !slices.Contains([]string{"", "utf8mb4", "utf8mb3", "utf8", "latin1", "ascii"}, charset.Of(column.Native.Collation)) {
		return "", source.ErrCannotSeek
	}
	switch column.Type.Kind {
	case change.Int, change.Decimal:
		return mysqlconn.NumberLiteral(value), nil
	case change.Bytes:
		return mysqlconn.BytesLiteral(value), nil
	case change.Instant:
		return mysqlconn.Literal(strings.TrimSuffix(string(value), "+00")), nil
	case change.Text, change.UUID, change.Date, change.Timestamp:
		return mysqlconn.Literal(string(value)), nil
	default:
		return "", source.ErrCannotSeek
	}
}
