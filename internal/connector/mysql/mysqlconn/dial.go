package mysqlconn

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/fault"
)

const connectTimeout = 10 * time.Second

// Dial opens a plain connection: it has no name, and no statement has run on it. The affected rows
// of an UPDATE are those that it matched.
func (c *Config) Dial(ctx context.Context) (*Conn, error) { return c.dial(ctx, nil) }

func (c *Config) dial(ctx context.Context, attributes map[string]string) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, c.Network, c.Address)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", c, err)
	}
	conn := &Conn{socket: socket, config: c}
	err = conn.Do(ctx, func(*client.Conn) (err error) {
		conn.client, err = c.handshake(ctx, socket, attributes)
		return err
	})
	if err == nil {
		return conn, nil
	}
	_ = socket.Close()
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, fault.Stopf("name the server's authority with ssl-ca, and connect by the name on its certificate", "connect to %s: %w", c, err)
	}
	return nil, fmt.Errorf("connect to %s: %w", c, err)
}

func (c *Config) handshake(ctx context.Context, socket net.Conn, attributes map[string]string) (*client.Conn, error) {
	greeting, err := readGreeting(socket)
	if err != nil {
		return nil, err
	}
	security := c.TLS
	if security != nil && lacksTLS(greeting) {
		switch {
		case c.TLSOptional:
			security = nil
		case c.TLSByDefault:
			return nil, fault.Stopf(PlainTextRemedy, "the server does not offer TLS, which is required off loopback")
		default:
			return nil, fault.Stopf("turn TLS on in the server, or allow plain text with ssl-mode=DISABLED and no ssl-ca", "the server does not offer TLS")
		}
	}
	dialer := func(context.Context, string, string) (net.Conn, error) {
		return &greeted{Conn: socket, reader: io.MultiReader(bytes.NewReader(greeting), socket)}, nil
	}
	return client.ConnectWithDialer(ctx, c.Network, c.Address, c.User, c.Password, c.Database, dialer, func(conn *client.Conn) error {
		conn.SetTLSConfig(security)
		conn.SetAttributes(map[string]string{"program_name": "baton"})
		conn.SetAttributes(attributes)
		conn.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES)
		// The library's default collation is one that MariaDB lacks, and would replace with latin1.
		return errors.Join(conn.SetCollation("utf8mb4_general_ci"), conn.SetCapability(mysql.CLIENT_FOUND_ROWS))
	})
}

// readGreeting returns the server's first packet, which the library reads only after it has been
// told whether to use TLS.
func readGreeting(socket net.Conn) ([]byte, error) {
	const headerSize, longest = 4, 1 << 10
	packet := make([]byte, headerSize, headerSize+longest)
	if _, err := io.ReadFull(socket, packet); err != nil {
		return nil, err
	}
	size := binary.LittleEndian.Uint32(packet) // a first packet's sequence number, the top byte, is zero
	if size == 0 || size > longest {
		return nil, fault.Stopf("check the URL's host and port", "the server does not speak MySQL's protocol")
	}
	packet = packet[:headerSize+size]
	_, err := io.ReadFull(socket, packet[headerSize:])
	return packet, err
}

// lacksTLS is false for a greeting that is an error, so that the library gets to report it.
func lacksTLS(greeting []byte) bool {
	const flagsAfterVersion = 13
	_, rest, _ := bytes.Cut(greeting[5:], []byte{0})
	return greeting[4] == mysql.ClassicProtocolVersion && len(rest) >= flagsAfterVersion+2 &&
		uint32(binary.LittleEndian.Uint16(rest[flagsAfterVersion:]))&mysql.CLIENT_SSL == 0
}

// greeted is a socket that gives its greeting once more.
type greeted struct {
	net.Conn
	reader io.Reader
}

func (g *greeted) Read(p []byte) (int, error) { return g.reader.Read(p) }
