package mysqlconn

import (
	"bufio"
	"context"
	"strings"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
)

// Answer is a statement's rows, as Query gives them, or the server's refusal of it.
type Answer struct {
	Rows [][]string
	Err  error
}

// QueryAll sends short statements together, so that they share a round trip. The server runs each in
// turn, whatever became of the one before.
func (c *Conn) QueryAll(ctx context.Context, statements []string) ([]Answer, error) {
	answers := make([]Answer, 0, len(statements))
	err := c.Do(ctx, func(conn *client.Conn) error {
		// HasCapability does not tell what was agreed with the server.
		eofAfterColumns := !strings.Contains(conn.CapabilityString(), "CLIENT_DEPRECATE_EOF")
		for len(answers) < len(statements) {
			sent, err := sendSome(conn, statements[len(answers):])
			if err != nil {
				return err
			}
			for range sent {
				answer, err := readAnswer(conn, eofAfterColumns)
				if err != nil {
					return err
				}
				answers = append(answers, answer)
			}
		}
		return nil
	})
	return answers, err
}

// sendSome stops at what a socket surely buffers, since the server reads no more while its answers go unread.
func sendSome(conn *client.Conn, statements []string) (sent int, err error) {
	const mostBytes, headerBytes = 8 << 10, 5
	to := bufio.NewWriterSize(conn.Conn.Conn, mostBytes)
	for _, statement := range statements {
		if sent > 0 && headerBytes+len(statement) > to.Available() {
			break
		}
		command := packets{to: to, left: 1 + len(statement)}
		command.begin()
		_, _ = command.Write(append([]byte{mysql.COM_QUERY}, statement...))
		sent++
	}
	return sent, to.Flush()
}

// readAnswer is needed because the library reads only the answer to a statement that it has just sent.
func readAnswer(conn *client.Conn, eofAfterColumns bool) (answer Answer, err error) {
	conn.Sequence = 1
	packet, err := conn.ReadPacket()
	switch {
	case err != nil, packet[0] == mysql.OK_HEADER:
		return answer, err
	case packet[0] == mysql.ERR_HEADER:
		return Answer{Err: Classify(conn.HandleErrorPacket(packet))}, nil
	}
	columns, _, _ := mysql.LengthEncodedInt(packet)
	definitions := columns
	if eofAfterColumns {
		definitions++
	}
	for range definitions {
		if _, err := conn.ReadPacket(); err != nil {
			return answer, err
		}
	}
	for {
		packet, err := conn.ReadPacket()
		switch {
		case err != nil, packet[0] == mysql.EOF_HEADER && len(packet) < mysql.MaxPayloadLen:
			return answer, err
		case packet[0] == mysql.ERR_HEADER:
			return Answer{Err: Classify(conn.HandleErrorPacket(packet))}, nil
		}
		row := make([]string, columns)
		for i := range row {
			value, _, length, err := mysql.LengthEncodedString(packet)
			if err != nil {
				return answer, err
			}
			row[i], packet = string(value), packet[length:]
		}
		answer.Rows = append(answer.Rows, row)
	}
}
