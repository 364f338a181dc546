package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/task"
)

// transactionalID is the same for every generation of a unit, so that each takes it from the last.
func (c *config) transactionalID(job uuid.UUID, unit task.Unit) string {
	return fmt.Sprintf("%s.%s.%d", c.ledgerTopic(), job, unit)
}

// holder is the producer that has a transactional id.
type holder struct {
	producer int64
	epoch    int16
}

var anyHolder = holder{-1, -1}

// takeID takes a transactional id from a holder, which can then write nothing more. Its open transaction is aborted.
func (c *client) takeID(ctx context.Context, id string, from holder) error {
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = &id, int32(c.transactionTimeout.Milliseconds())
	request.ProducerID, request.ProducerEpoch = from.producer, from.epoch
	err := retry(ctx, func() error {
		response, err := request.RequestWith(ctx, c)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
	if from != anyHolder && (errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch)) {
		return nil // it has lost the id already, perhaps to the first attempt
	}
	return c.explain(err, "taking the transactional id %s", id)
}

// fence ends whatever the units' tasks are doing. The ledger must already refuse their claims.
func (c *client) fence(ctx context.Context, job uuid.UUID, units ...task.Unit) error {
	const atOnce = 16
	group, ctx := guard.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, unit := range units {
		group.Go(func() error { return c.takeID(ctx, c.transactionalID(job, unit), anyHolder) })
	}
	return group.Wait()
}

// transaction is the state of a transactional id.
type transaction struct {
	holder
	open bool
	// ending means that its outcome is decided, but that some partitions have yet to be told.
	ending bool
}

func (c *client) describeTransaction(ctx context.Context, id string) (transaction, error) {
	request := kmsg.NewPtrDescribeTransactionsRequest()
	request.TransactionalIDs = []string{id}
	response, err := request.RequestWith(ctx, c)
	if err != nil || len(response.TransactionStates) == 0 {
		return transaction{}, err
	}
	state := response.TransactionStates[0]
	if err := kerr.ErrorForCode(state.ErrorCode); err != nil && !errors.Is(err, kerr.TransactionalIDNotFound) {
		return transaction{}, err
	}
	return transaction{
		holder: holder{state.ProducerID, state.ProducerEpoch}, open: state.State == "Ongoing", ending: strings.HasPrefix(state.State, "Prepare"),
	}, nil
}

// awaitMarkers returns when consumers can see how the id's last transaction ended.
func (c *client) awaitMarkers(ctx context.Context, id string) error {
	return retry(ctx, func() error {
		last, err := c.describeTransaction(ctx, id)
		if err == nil && last.ending {
			return fmt.Errorf("%w ending a transaction", errNotYet)
		}
		return err
	})
}
