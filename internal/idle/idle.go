// Package idle lets the calls of one task pass a database session on to each other. A new session
// costs the server a process, a handshake and cold caches, which is more than most calls need in all.
package idle

import (
	"context"
	"sync"
	"time"
)

// lifetime is how long a session waits for the next call. It covers the steps of a job's start, and
// leaves a steady stream with no session that it does not use.
const lifetime = time.Second

// Session is an open session with a server.
type Session interface{ Close() }

// pool has at most one session for each key.
type pool struct {
	mu       sync.Mutex
	sessions map[string]*waiting // nil once the pool is closed
}

type waiting struct {
	Session
	expiry *time.Timer
}

type poolKey struct{}

// WithPool returns a context under which sessions are kept, and a function that closes them all for good.
func WithPool(ctx context.Context) (context.Context, func()) {
	p := &pool{sessions: map[string]*waiting{}}
	return context.WithValue(ctx, poolKey{}, p), p.close
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.sessions {
		w.expiry.Stop()
		w.Close()
	}
	p.sessions = nil
}

// Put keeps a session for the next Take with this key, or else closes it.
func Put(ctx context.Context, key string, session Session) {
	p, ok := ctx.Value(poolKey{}).(*pool)
	if !ok || ctx.Err() != nil {
		session.Close()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sessions == nil || p.sessions[key] != nil {
		session.Close()
		return
	}
	w := &waiting{Session: session}
	w.expiry = time.AfterFunc(lifetime, func() { p.expire(key, w) })
	p.sessions[key] = w
}

func (p *pool) expire(key string, w *waiting) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sessions[key] == w {
		delete(p.sessions, key)
		w.Close()
	}
}

// Take returns the session that waits under this key, or nil. The server may have ended it meanwhile.
func Take(ctx context.Context, key string) Session {
	p, ok := ctx.Value(poolKey{}).(*pool)
	if !ok {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.sessions[key]
	if w == nil {
		return nil
	}
	delete(p.sessions, key)
	w.expiry.Stop()
	return w.Session
}
