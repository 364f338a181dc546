package source

import (
	"context"
	"time"
)

// pausePerTable keeps the looks at a catalog to about a tenth of a core, however many tables a job has.
const pausePerTable = 2 * time.Millisecond

// CatalogPause is the least time between two routine looks at the catalog for so many tables.
func CatalogPause(tables int) time.Duration { return time.Duration(tables) * pausePerTable }

type routineKey struct{}

// Routine marks the context of a Log.Audit on whose verdict nothing waits. Such an audit may only
// measure the log, until CatalogPause has passed since the last look at the catalog.
func Routine(ctx context.Context) context.Context { return context.WithValue(ctx, routineKey{}, true) }

// IsRoutine reports whether ctx comes from Routine.
func IsRoutine(ctx context.Context) bool { return ctx.Value(routineKey{}) != nil }
