package mysqlconn

import (
	"bufio"
	"context"
	"io"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
)

// ExecLong is Exec for a statement without a result set that is too long to be worth a copy in memory.
// Write must write exactly so many bytes of it, and may ignore errors.
func (c *Conn) ExecLong(ctx context.Context, bytes int, write func(io.Writer)) (result Result, err error) {
	const socketBufferBytes = 256 << 10
	err = c.Do(ctx, func(conn *client.Conn) error {
		command := packets{to: bufio.NewWriterSize(conn.Conn.Conn, socketBufferBytes), left: 1 + bytes}
		command.begin()
		_, _ = command.Write([]byte{mysql.COM_QUERY})
		write(&command)
		if err := command.to.Flush(); err != nil {
			return err
		}
		conn.Sequence = command.sequence
		reply, err := conn.ReadOKPacket()
		if err == nil {
			result = Result{Affected: reply.AffectedRows, Warnings: int(reply.Warnings)}
		}
		return err
	})
	return result, err
}

// packets cuts a message of a known length into the protocol's packets. It leaves any error to the Flush of to.
type packets struct {
	to       *bufio.Writer
	left     int // of the message, after this packet
	room     int // in this packet
	full     bool
	sequence byte
}

// begin starts a packet. One that is full must have a successor, even if that is empty.
func (p *packets) begin() {
	p.room = min(p.left, mysql.MaxPayloadLen)
	p.left -= p.room
	p.full = p.room == mysql.MaxPayloadLen
	_, _ = p.to.Write([]byte{byte(p.room), byte(p.room >> 8), byte(p.room >> 16), p.sequence})
	p.sequence++
}

func (p *packets) Write(data []byte) (int, error) {
	written := 0
	for written < len(data) {
		if p.room == 0 {
			return written, io.ErrShortWrite
		}
		size := min(len(data)-written, p.room)
		_, _ = p.to.Write(data[written : written+size])
		written += size
		p.room -= size
		if p.room == 0 && p.full {
			p.begin()
		}
	}
	return written, nil
}
