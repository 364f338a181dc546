package mysqlsource

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"net"
	"os"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/connector/mysql/binlog"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

const (
	heartbeat = 500 * time.Millisecond
	// silenceLimit is how long a connection may say nothing before it is taken for dead.
	silenceLimit = 8 * heartbeat
	firstOffset  = 4 // of a file's first event
)

// dump is a connection on which the server sends its log.
type dump struct {
	*binlog.Reader
	conn   *mysqlconn.Conn
	socket net.Conn
	// patient is set while the server may be silent for long: MariaDB sends no heartbeats as it
	// looks for a GTID. The task's setup timeout bounds that.
	patient bool
	heard   func()
}

// serverID differs between generations too. MariaDB ends a dump when another starts with its id,
// which would let a stale task cut off its successor.
func serverID(id task.ID) uint32 { return crc32.ChecksumIEEE([]byte(id.Session())) | 1<<31 }

func (s *Source) openDump(ctx context.Context, id task.ID, from offsets.Position) (*dump, error) {
	conn, err := s.connect(ctx, id)
	if err != nil {
		return nil, err
	}
	// Under NONE the first event has no checksum, and those that follow are as their file's format says.
	settings := fmt.Sprintf(`SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4,
		@master_heartbeat_period = %[1]d, @source_heartbeat_period = %[1]d, @slave_uuid = '%[2]s', @replica_uuid = '%[2]s'`, heartbeat.Nanoseconds(), uuid.New())
	d := &dump{conn: conn, heard: func() {}}
	if _, d.patient = from.(offsets.MariaDBPosition); d.patient {
		settings += fmt.Sprintf(", @slave_connect_state = '%s', @slave_gtid_strict_mode = 1", from)
	}
	command, err := dumpCommand(serverID(id), from)
	if err == nil {
		err = conn.Run(ctx, settings)
	}
	if err == nil {
		err = conn.Do(ctx, func(c *client.Conn) error {
			d.socket = c.Conn.Conn
			c.ResetSequence()
			return c.WritePacket(command)
		})
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	d.Reader = binlog.NewReader(d)
	return d, nil
}

// dumpCommand leaves four bytes for the packet's header.
func dumpCommand(serverID uint32, from offsets.Position) ([]byte, error) {
	order, command := binary.LittleEndian, make([]byte, 4)
	if _, byGTID := from.(offsets.GTIDSet); byGTID {
		set, err := gomysql.ParseMysqlGTIDSet(from.String())
		if err != nil {
			return nil, err
		}
		const throughGTID = 4
		command = order.AppendUint32(order.AppendUint16(append(command, gomysql.COM_BINLOG_DUMP_GTID), throughGTID), serverID)
		command = order.AppendUint64(order.AppendUint32(command, 0), firstOffset) // no file name
		encoded := set.Encode()
		return append(order.AppendUint32(command, uint32(len(encoded))), encoded...), nil
	}
	file, _ := from.(offsets.FilePosition) // MariaDB's GTIDs are in a session variable instead
	if file.Offset < firstOffset || file.Offset > math.MaxUint32 {
		file.Offset = firstOffset // the stream skips what the checkpoint covers
	}
	command = order.AppendUint16(order.AppendUint32(append(command, gomysql.COM_BINLOG_DUMP), uint32(file.Offset)), 0)
	return append(order.AppendUint32(command, serverID), file.File...), nil
}

// Read times only the server's silence, and not the time that the receiver takes.
func (d *dump) Read(into []byte) (int, error) {
	var deadline time.Time
	if !d.patient {
		deadline = time.Now().Add(silenceLimit)
	}
	if err := d.socket.SetReadDeadline(deadline); err != nil {
		return 0, err
	}
	n, err := d.socket.Read(into)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return n, fmt.Errorf("the source has sent no heartbeat for %v: %w", silenceLimit, err)
	}
	if n > 0 {
		d.heard()
	}
	return n, err
}

// use runs f, which reads events, and interrupts it when ctx ends.
func (d *dump) use(ctx context.Context, f func() error) error {
	var failure error
	if interrupted := d.conn.Do(ctx, func(*client.Conn) error { failure = f(); return nil }); interrupted != nil {
		return interrupted
	}
	switch {
	case fault.NeedsPerson(failure):
		return failure
	case mysqlconn.Code(failure) == gomysql.ER_MASTER_FATAL_ERROR_READING_BINLOG:
		return fault.Stopf(keepLonger, "the source cannot send its binary log from the job's position, as when it has been purged, or the server has another history: %w", failure)
	case errors.Is(failure, binlog.ErrMalformed):
		return &fault.Stop{Cause: failure, Remedy: fault.Remedyf("check the log with mysqlbinlog, and %s", fault.Resync)}
	default:
		return mysqlconn.Classify(failure)
	}
}

var keepLonger = fault.Remedyf("keep the binary log longer (binlog_expire_logs_seconds), and %s", fault.Resync)

func (d *dump) close() {
	d.conn.Close()
	d.Close()
}
