package doris

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/streamload"
)

// cluster is the way to a Doris database, through any of its front ends.
type cluster struct {
	frontends []*mysqlconn.Config
	current   int // index of the front end that last took a SQL connection
	loads     *streamload.Client
	answered  atomic.Int64 // when a statement last finished, in Unix nanoseconds
}

func newCluster(location job.URL) (*cluster, error) {
	frontends, err := parseFrontends(location)
	if err != nil {
		return nil, err
	}
	config, err := parseLoads(location, frontends)
	if err != nil {
		return nil, err
	}
	config.Waiting = logLongWaits(location)
	return &cluster{frontends: frontends, loads: streamload.New(config)}, nil
}

// logLongWaits explains a job that lags without an error.
func logLongWaits(location job.URL) func(error, time.Duration) {
	seldom := rate.Sometimes{Interval: 30 * time.Second}
	return func(reason error, waited time.Duration) {
		if waited >= recently {
			seldom.Do(func() {
				slog.Warn("Doris is holding loads back", "sink", location.String(), "waited", waited.Round(time.Second), "reason", reason)
			})
		}
	}
}

// withCatalog lends a SQL connection. None is kept between uses, so that none can go stale.
func (c *cluster) withCatalog(ctx context.Context, use func(*catalog) error) error {
	var failures []error
	for range c.frontends {
		conn, err := dialSynced(ctx, c.frontends[c.current])
		if err == nil {
			defer conn.Close()
			return use(&catalog{conn: conn, database: c.frontends[c.current].Database, answered: func() { c.answered.Store(time.Now().UnixNano()) }})
		}
		failures = append(failures, err)
		c.current = (c.current + 1) % len(c.frontends)
	}
	return errors.Join(failures...)
}

// withSurvey is withCatalog for a use that needs to know the database's tables.
func (c *cluster) withSurvey(ctx context.Context, use func(*catalog) error) error {
	return c.withCatalog(ctx, func(db *catalog) error {
		if err := db.survey(ctx); err != nil {
			return err
		}
		return use(db)
	})
}

// dialSynced has the front end catch up with its master. One that lags could hide a predecessor's
// shadow, a column that was set aside or a rival's claim on a table.
func dialSynced(ctx context.Context, frontend *mysqlconn.Config) (*mysqlconn.Conn, error) {
	conn, err := frontend.Dial(ctx)
	if err != nil {
		return nil, err
	}
	if err := conn.Run(ctx, "SYNC"); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// missing reports whether Stream Load found no such table or database.
func missing(err error) bool {
	refused, ok := errors.AsType[*streamload.RefusedError](err)
	return ok && refused.Reason == streamload.Missing
}

const (
	plainLoadsRemedy = "add plain_loads=true to the URL, which sends the rows and the password to the plain http_port and keeps TLS for SQL, " +
		"or ssl-mode=DISABLED, which allows plain text on both"
	redirectRemedy = "list addresses that can be reached in the URL, as in backends=be1:8040,be2:8040, " +
		"or give each back end a tag.public_endpoint and add redirect_policy=public"
)

var remedies = map[streamload.Reason]fault.Remedy{
	streamload.Denied:         fault.Remedyf(grantRemedy),
	streamload.Missing:        fault.Resync,
	streamload.NoTwoPhase:     fault.Remedyf("use a cluster that allows two-phase commit; in cloud mode, %s", mergeOnReadRemedy),
	streamload.Insecure:       fault.Remedyf("serve HTTPS on every front and back end, with certificates that ssl-ca vouches for, or %s", plainLoadsRemedy),
	streamload.NoComputeGroup: fault.Remedyf(computeGroupRemedy),
	streamload.Unsupported:    fault.Remedyf("use Doris 2.1 or later, and 3.0.5 or later for compression"),
}

// needsPerson turns the failures of Stream Load that no retry cures into a fault.Stop. A server
// that does not answer may only be down, so that error just gains what else could be the cause.
func needsPerson(err error) error {
	if refused, ok := errors.AsType[*streamload.RefusedError](err); ok {
		return &fault.Stop{Cause: err, Remedy: remedies[refused.Reason]}
	}
	if _, ok := errors.AsType[*streamload.RejectedError](err); ok {
		return &fault.Stop{Cause: err, Remedy: fault.Remedyf("change the table in Doris so that it takes this row (a STRING is limited by "+
			"the back ends' string_type_length_soft_limit_bytes) and %s, or map long values with unfit_values", fault.Resume)}
	}
	if silent, ok := errors.AsType[*streamload.NoAnswerError](err); ok {
		if silent.Redirected {
			err = fmt.Errorf("%w. A front end named this address; if it works only inside the cluster's network, %s", err, redirectRemedy)
		}
		if silent.TLS {
			err = fmt.Errorf("%w. If the server has no HTTPS, as most back ends do not, %s", err, plainLoadsRemedy)
		}
	}
	return err
}
