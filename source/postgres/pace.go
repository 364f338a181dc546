package postgres

import (
	"io"
	"time"
)

const (
	readBufferBytes = 512 << 10
	// A read that brings less than smallRead is followed by a pause.
	smallRead = 32 << 10
	readPause = time.Millisecond
)

// pacedReader lets the walsender's many small messages gather in the socket. A reader that is always
// waiting is woken for each, and that costs both ends more than decoding does.
type pacedReader struct {
	from     io.Reader
	buffer   []byte // nil until pace is called
	unread   []byte
	nextRead time.Time
	starved  time.Duration // spent waiting for the server
}

func (p *pacedReader) pace() { p.buffer = make([]byte, readBufferBytes) }

func (p *pacedReader) Read(into []byte) (int, error) {
	if p.buffer == nil {
		return p.from.Read(into)
	}
	if len(p.unread) == 0 {
		began := time.Now()
		time.Sleep(p.nextRead.Sub(began))
		n, err := p.from.Read(p.buffer)
		p.starved += time.Since(began)
		if n == 0 {
			return 0, err
		}
		if p.unread = p.buffer[:n]; n < smallRead {
			p.nextRead = time.Now().Add(readPause)
		}
	}
	n := copy(into, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}
