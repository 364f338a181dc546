package pg

import (
	"context"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	readBufferBytes = 512 << 10
	// A read that brings less than smallRead has emptied the socket, and is followed by a pause.
	smallRead  = 48 << 10
	shortPause = 500 * time.Microsecond
	// From floodRate bytes a second on, throughput matters more than latency. The server's kernel sends
	// each message on its own until the window is full, so the pause should be many times what that
	// takes, yet gather less than its send buffer holds.
	floodRate, floodGather = 8 << 20, 3 << 19
	longPause              = 25 * time.Millisecond
	// A small window makes the server's kernel join its writes into full packets. It would throttle
	// a long link, so it is only for a server that answered within nearby.
	smallWindow = 104 << 10
	nearby      = time.Millisecond
)

// Pacer lets a server's many small writes gather in the socket. A reader that is woken for each
// costs both ends more than decoding does.
type Pacer struct {
	// Trickle is for a server that sends every message on its own.
	Trickle bool
	// Starved is the time spent waiting for the server. It belongs to the goroutine that reads.
	Starved time.Duration
	on      atomic.Bool
}

// Install is an argument for Connect. The pacing goes beneath TLS, which reads a record at a time.
func (p *Pacer) Install(config *pgconn.Config) {
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := dial(ctx, network, address)
		if tcp, ok := socket.(*net.TCPConn); ok && !p.on.Load() {
			raw, err := tcp.SyscallConn()
			narrow := err == nil && p.Trickle && answeredWithin(raw, nearby)
			if narrow {
				_ = tcp.SetReadBuffer(smallWindow)
			}
			return &pacedConn{Conn: tcp, pacer: p, raw: raw, narrow: narrow}, err
		}
		return socket, err
	}
}

// Start begins the pacing, once the connection has only long results left to read.
func (p *Pacer) Start() { p.on.Store(true) }

// Pace has the long results of a borrowed session gather in its socket, until stop is called.
func (c *Conn) Pace() (stop func()) {
	c.pacer.Start()
	return func() { c.pacer.on.Store(false) }
}

type pacedConn struct {
	net.Conn
	pacer          *Pacer
	raw            syscall.RawConn
	buffer, unread []byte
	narrow         bool // the window is small
	// When the socket was last emptied, what has been read since, and when to read again.
	emptied, nextRead time.Time
	gathered          int
}

func (c *pacedConn) Read(into []byte) (int, error) {
	if len(c.unread) == 0 {
		if !c.pacer.on.Load() {
			if c.buffer != nil { // it has been paced
				c.wakeAt(1)
			}
			return c.Conn.Read(into)
		}
		if err := c.fill(); len(c.unread) == 0 {
			return 0, err
		}
	}
	n := copy(into, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *pacedConn) fill() error {
	if c.buffer == nil {
		c.buffer = make([]byte, readBufferBytes)
	}
	began := time.Now()
	time.Sleep(c.nextRead.Sub(began))
	c.wakeAt(1)
	n, err := c.Conn.Read(c.buffer)
	c.wakeAt(smallWindow / 2)
	now := time.Now()
	if c.unread, c.gathered = c.buffer[:n], c.gathered+n; n < smallRead {
		pause := shortPause
		if c.narrow {
			pause = pauseAfter(c.gathered, now.Sub(c.emptied))
		}
		c.emptied, c.nextRead, c.gathered = now, now.Add(pause), 0
	}
	c.pacer.Starved += now.Sub(began)
	return err
}

// pauseAfter is told what has arrived since the socket was last empty. It at most doubles the time
// that took, so that one burst costs no latency.
func pauseAfter(bytes int, elapsed time.Duration) time.Duration {
	if float64(bytes) <= floodRate*elapsed.Seconds() {
		return shortPause
	}
	return max(shortPause, min(longPause, 2*elapsed, elapsed*floodGather/time.Duration(bytes)))
}

// wakeAt sets how many bytes must wait before the kernel wakes the process, whose poller it wakes
// even if no goroutine is reading. It is only a saving, so a failure does not matter.
func (c *pacedConn) wakeAt(bytes int) {
	_ = c.raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes) })
}
