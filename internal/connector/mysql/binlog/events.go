package binlog

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/offsets"
)

// GTID decodes MySQL's event that begins a transaction, tagged or not.
func (e Event) GTID() (offsets.GTID, error) {
	if e.EventType == replication.GTID_EVENT {
		var plain replication.GTIDEvent
		if err := plain.Decode(e.Body); err != nil || plain.GNO <= 0 {
			return offsets.GTID{}, fmt.Errorf("%w: a transaction has no valid GTID", ErrMalformed)
		}
		return offsets.GTID{Origin: offsets.Origin{Server: uuid.UUID(plain.SID)}, Number: uint64(plain.GNO)}, nil
	}
	var tagged replication.GtidTaggedLogEvent
	if err := tagged.Decode(e.Body); err != nil {
		return offsets.GTID{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	origin := offsets.Origin{Server: uuid.UUID(tagged.SID), Tag: tagged.Tag.String()}
	id := offsets.GTID{Origin: origin, Number: uint64(tagged.GNO)}
	// The GTID becomes part of a stored checkpoint, which has to be readable.
	if stored, err := offsets.ParseGTIDSet(offsets.GTIDSet{}.With(id).String()); err != nil || !stored.Has(id) {
		return offsets.GTID{}, fmt.Errorf("%w: a transaction has no valid GTID", ErrMalformed)
	}
	return id, nil
}

// Rotate decodes the event that says where the log goes on.
func (e Event) Rotate() (offsets.FilePosition, error) {
	var rotate replication.RotateEvent
	if err := rotate.Decode(e.Body); err != nil {
		return offsets.FilePosition{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	next := offsets.FilePosition{File: string(rotate.NextLogName), Offset: rotate.Position}
	if _, err := offsets.ParseFilePosition(next.String()); err != nil {
		return offsets.FilePosition{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return next, nil
}

// UnfinishedAlter reports whether MariaDB's GTID event begins an ALTER TABLE that has only started, or that has failed.
// Under binlog_alter_two_phase such a statement is logged twice, and takes effect only if the second is a commit.
func (e Event) UnfinishedAlter() bool {
	const (
		flagsAt, commitIDSize = 12, 8
		hasCommitID, hasXID   = 2, 64 | 128
		starts, rollsBack     = 2, 8
	)
	flags, extraAt := e.Body[flagsAt], flagsAt+1
	if flags&hasCommitID != 0 {
		extraAt += commitIDSize
	}
	return flags&hasXID == 0 && extraAt < len(e.Body) && e.Body[extraAt]&(starts|rollsBack) != 0
}

// CommitTime returns the latest moment at which the transaction that the event begins may have committed.
func (e Event) CommitTime() time.Time {
	const at, size = 42, 7 // of MySQL's microseconds, whose top bit is a flag
	if (e.EventType == replication.GTID_EVENT || e.EventType == replication.ANONYMOUS_GTID_EVENT) && len(e.Body) >= at+size {
		return time.UnixMicro(int64(littleEndian(e.Body[at:at+size]) &^ (1 << 55)))
	}
	return time.Unix(int64(e.Timestamp)+1, 0)
}

// PreviousGTIDs decodes the event that lists the transactions before its file.
func (e Event) PreviousGTIDs() (offsets.GTIDSet, error) {
	set, err := mysql.DecodeMysqlGTIDSet(e.Body)
	if err != nil {
		return offsets.GTIDSet{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return offsets.ParseGTIDSet(set.String())
}

// Query is a logged statement, with the settings that decide how to read it.
type Query struct {
	Schema, Text []byte
	// ANSIQuotes and NoBackslashEscapes are those parts of its sql_mode.
	ANSIQuotes, NoBackslashEscapes bool
	// Strict means that a value that does not fit is an error. OddMode means that some types or
	// values are not what they usually are.
	Strict, OddMode bool
	Collation       uint16 // of the client, and so of Text; 0 if it is not given
	// Temporary means that it may be about a temporary table, which hides any other of its name from that session.
	Temporary bool
	// Failed means that it ended in an error, and so may have done only a part of what it says.
	Failed bool
	// Databases are those whose tables it used, also through triggers, functions and views. MySQL
	// lists them unless there are many, or a foreign key refers to one of the tables. MariaDB never does.
	Databases []string
}

// Query decodes a statement, compressed or not, or a LOAD DATA in statement format.
func (e Event) Query() (query Query, err error) {
	const fixedSize, loadFieldsSize = 13, 13
	body := e.Body
	if e.EventType == replication.EXECUTE_LOAD_QUERY_EVENT {
		body = append(body[:fixedSize:fixedSize], body[fixedSize+loadFieldsSize:]...)
	}
	var event replication.QueryEvent
	if err := event.Decode(body); err != nil {
		return query, err
	}
	query.Schema, query.Text = event.Schema, event.Query
	query.Temporary, query.Failed = e.Flags&replication.LOG_EVENT_THREAD_SPECIFIC_F != 0, event.ErrorCode != 0
	query.readSettings(event.StatusVars)
	if e.EventType == replication.MARIADB_QUERY_COMPRESSED_EVENT {
		query.Text, err = mysql.DecompressMariadbData(query.Text)
	}
	return query, err
}

// readSettings goes as far as the databases, which servers write after only these others.
func (q *Query) readSettings(vars []byte) {
	const (
		flags, sqlMode, autoIncrement, charsets, catalog = 0, 1, 3, 4, 6
		timeZone, locale, databaseCharset, updatedTables = 5, 7, 8, 9
		invoker, databases, unlisted                     = 11, 12, 254
		modeANSIQuotes, modeNoBackslashEscapes           = 1 << 2, 1 << 20
		modesStrict                                      = 1<<21 | 1<<22
		modesOdd                                         = 1<<9 | 1<<12 | 1<<31 // ORACLE, MAXDB, PAD_CHAR_TO_FULL_LENGTH
		modeEmptyIsNull                                  = 1 << 32              // MariaDB's; to MySQL it is TIME_TRUNCATE_FRACTIONAL, which is as rare
	)
	for len(vars) > 0 {
		value := vars[1:]
		switch vars[0] {
		case flags, autoIncrement:
			vars = value[4:]
		case sqlMode:
			mode := binary.LittleEndian.Uint64(value)
			q.ANSIQuotes, q.NoBackslashEscapes = mode&modeANSIQuotes != 0, mode&modeNoBackslashEscapes != 0
			q.Strict, q.OddMode = mode&modesStrict != 0, mode&(modesOdd|modeEmptyIsNull) != 0
			vars = value[8:]
		case catalog, timeZone:
			vars = value[1+int(value[0]):]
		case charsets:
			q.Collation = binary.LittleEndian.Uint16(value)
			vars = value[6:]
		case locale, databaseCharset:
			vars = value[2:]
		case updatedTables:
			vars = value[8:]
		case invoker:
			host := value[1+int(value[0]):]
			vars = host[1+int(host[0]):]
		case databases:
			if count := int(value[0]); count != unlisted {
				q.Databases = strings.SplitN(string(value[1:]), "\x00", count+1)[:count]
			}
			return
		default:
			return
		}
	}
}

// XAPrepare decodes the event that ends the first half of an XA transaction, or with onePhase all of it.
func (e Event) XAPrepare() (xid string, onePhase bool) {
	format, globalSize, branchSize := littleEndian(e.Body[1:5]), littleEndian(e.Body[5:9]), littleEndian(e.Body[9:13])
	names := e.Body[13:]
	return fmt.Sprintf("x'%x',x'%x',%d", names[:globalSize], names[globalSize:][:branchSize], format), e.Body[0] != 0
}

// XAOutcome recognises the statement that ends a prepared transaction. It spells xid as XAPrepare does.
func (q Query) XAOutcome() (xid string, commit, ok bool) {
	rest, commit := bytes.CutPrefix(q.Text, []byte("XA COMMIT "))
	if !commit {
		if rest, ok = bytes.CutPrefix(q.Text, []byte("XA ROLLBACK ")); !ok {
			return "", false, false
		}
	}
	return string(bytes.ToLower(rest)), commit, true
}
