package pg

import (
	"context"

	"github.com/jackc/pgx/v5/pgconn"
)

// Console connects to the administration console of a PgBouncer at the server's address, by the usual
// rules for TLS. It takes only the simple protocol, and no settings.
func (s Server) Console(ctx context.Context) (*pgconn.PgConn, error) {
	config, err := s.config()
	if err != nil {
		return nil, err
	}
	config.Database = "pgbouncer"
	conn, err := pgconn.ConnectConfig(ctx, &config.Config)
	if err != nil {
		return nil, s.connectError(err, config.tlsByDefault)
	}
	return conn, nil
}
