package pg

import (
	"io"
	"net"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
)

// answering returns the address of a server that gives each connection the next answer to its first message, and hangs up.
func answering(t *testing.T, answers ...[]byte) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for _, answer := range answers {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = pgproto3.NewBackend(conn, io.Discard).ReceiveStartupMessage()
			_, _ = conn.Write(answer)
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestConnectionThatBreaksWhileItOpensIsTriedAgain(t *testing.T) {
	noTLS := []byte("N")
	noRule, err := (&pgproto3.ErrorResponse{Severity: "FATAL", Code: "28000", Message: "no pg_hba.conf entry"}).Encode(nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, mode string
		answers    [][]byte
		stops      bool
	}{
		{"plain text breaks at a server without TLS", "prefer", [][]byte{noTLS, nil}, false},
		{"TLS breaks at a server that admits nothing else", "prefer", [][]byte{nil, noRule}, false},
		{"the server lacks the TLS that is required", "require", [][]byte{noTLS}, true},
		{"the server admits nobody", "prefer", [][]byte{noTLS, noRule}, true},
	} {
		location, err := job.ParseURL("postgres://cdc@" + answering(t, c.answers...) + "/shop?sslmode=" + c.mode)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := (Server{Side: "source", URL: location}).Connect(t.Context(), "test"); err == nil || fault.NeedsPerson(err) != c.stops {
			t.Errorf("%s: should the job stop? %v, but the error is: %v", c.name, c.stops, err)
		}
	}
}
