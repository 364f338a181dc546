package clickhouse

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/baton-cdc/baton/internal/fault"
)

// serverError is a refusal by ClickHouse or, without a code, by something in front of it.
type serverError struct {
	status  int
	code    proto.Error
	message string
}

func (e *serverError) Error() string {
	return fmt.Sprintf("ClickHouse answered with HTTP %d: %s", e.status, e.message)
}

// The codes that ch-go has no names for.
const (
	errAccessDenied     proto.Error = 497
	errAuthentication   proto.Error = 516
	errServerOverloaded proto.Error = 745
)

// busy lists the refusals by which the server asks for less work.
var busy = []proto.Error{proto.ErrTooManyParts, proto.ErrTooManySimultaneousQueries, proto.ErrQuotaExpired, errServerOverloaded}

// transient lists the others that time or a new task can cure.
var transient = []proto.Error{
	proto.ErrQueryWasCancelled, proto.ErrAborted, proto.ErrTimeoutExceeded, proto.ErrSocketTimeout, proto.ErrNetworkError,
	proto.ErrMemoryLimitExceeded, proto.ErrCannotAllocateMemory, proto.ErrNotEnoughSpace, proto.ErrCannotReadAllData, proto.ErrTableIsDropped,
	proto.ErrTableIsReadOnly, proto.ErrUnfinished, proto.ErrStdException, proto.ErrPocoException,
	439, // no thread is free
	473, // a lock was not granted in time
	692, // too many mutations
	735, // the client went away
}

func code(err error) proto.Error {
	if refusal, ok := errors.AsType[*serverError](err); ok {
		return refusal.code
	}
	return 0
}

func isBusy(err error) bool {
	refusal, ok := errors.AsType[*serverError](err)
	return ok && (slices.Contains(busy, refusal.code) || refusal.status == http.StatusTooManyRequests || refusal.status == http.StatusServiceUnavailable)
}

// classify turns a refusal into a fault.Stop, unless a retry can cure it.
func classify(err *serverError) error {
	switch {
	case isBusy(err), slices.Contains(transient, err.code), err.code == 0 && (err.status >= 500 || err.status == http.StatusRequestTimeout):
		return err
	case err.code == errAuthentication, err.code == proto.ErrRequiredPassword, err.status == http.StatusUnauthorized:
		return fault.Stopf("check the URL's user and password", "%w", err)
	case err.code == errAccessDenied:
		return fault.Stopf(fault.Remedyf("grant the user that privilege (`baton check` lists all that it needs), then %s", fault.Resume), "%w", err)
	case err.code == proto.ErrUnknownDatabase:
		return fault.Stopf("correct the URL's database, or make it with CREATE DATABASE", "%w", err)
	case err.code == 0:
		return fault.Stopf("give the URL the port of ClickHouse's HTTP interface, usually 8123, or 8443 with TLS", "%w", err)
	default:
		return fault.Stopf(fault.Remedyf("remove the cause that the server names, then %s", fault.Resume), "%w", err)
	}
}
