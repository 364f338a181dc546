package mysql

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/change"
)

// Shadow implements sink.Sink.
func (*Sink) Shadow(uuid.UUID, int, change.Name) change.Name { return change.Name{} }

func (w *writer) Rollback(context.Context) error                 { return nil }
func (w *writer) Alter(context.Context, change.Alteration) error { return errors.ErrUnsupported }
func (w *writer) Discard(context.Context, change.Name) error     { return errors.ErrUnsupported }
func (w *writer) Swap(context.Context, change.Name, change.Table, change.Table) error {
	return errors.ErrUnsupported
}
