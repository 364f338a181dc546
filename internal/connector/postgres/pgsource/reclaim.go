package pgsource

import (
	"io"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/baton-cdc/baton/internal/memlimit"
)

// reclaimer frees an outsized message before the next is read. The driver lets go of one message, reads
// the next one's header and makes room for its body in a single call, so that read is the only moment for it.
type reclaimer struct {
	io.Reader
	due atomic.Bool
}

// install is an argument for Connect.
func (r *reclaimer) install(config *pgconn.Config) {
	config.BuildFrontend = func(from io.Reader, to io.Writer) *pgproto3.Frontend {
		r.Reader = from
		return pgproto3.NewFrontend(r, to)
	}
}

func (r *reclaimer) Read(into []byte) (int, error) {
	if r.due.Load() {
		r.due.Store(false)
		memlimit.Reclaim()
	}
	return r.Reader.Read(into)
}

// after is for a message that has been decoded and delivered.
func (r *reclaimer) after(message *[]byte, d *decoder) {
	if memlimit.Outsized(len(*message)) {
		*message = nil
		d.old.release()
		d.new.release()
		r.due.Store(true)
	}
}
