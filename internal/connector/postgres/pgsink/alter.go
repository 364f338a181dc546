package pgsink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/check"
)

func (w *writer) Alter(ctx context.Context, a change.Alteration) error {
	needs := slices.DeleteFunc(distinctNeeds([]change.Table{a.After}), func(need change.Definition) bool {
		return slices.ContainsFunc(a.Before.Needs, func(old change.Definition) bool { return old.Create == need.Create })
	})
	err := w.extendEnums(ctx, needs, a.Grows)
	if err == nil {
		err = w.yielding(ctx, a.Before.Name, func() error { return w.alter(ctx, &a, needs) })
	}
	err = w.server.Explain(err, "altering table %s as the source did", a.After.Name)
	// A copy starts from a table of Baton's own making, and its preflight names what only a person can do.
	if stop, refused := errors.AsType[*fault.Stop](err); refused {
		return fmt.Errorf("%w: %s", sink.ErrNeedsCopy, stop.Cause.Error())
	}
	return err
}

func (w *writer) alter(ctx context.Context, a *change.Alteration, needs []change.Definition) error {
	var findings fault.Findings
	if checkNames(&a.After, &findings); findings.HasProblem() {
		return findings.Err()
	}
	for _, need := range needs {
		if err := w.provideInPlace(ctx, need, a.Grows); err != nil {
			return err
		}
	}
	if err := w.rename(ctx, a.Before.Name, &a.After); err != nil {
		return err
	}
	c, err := w.conformer(ctx, a, false)
	if err != nil {
		return err
	}
	if c.rewrites {
		if err := w.requireSmall(ctx, c.target); err != nil {
			return err
		}
	}
	var redefined []change.Index
	if c.made {
		if redefined, err = w.followIndexes(ctx, c.target, a); err != nil {
			return err
		}
	}
	if err := w.exec(ctx, c.statements...); err != nil {
		return err
	}
	if err := w.refreeze(ctx, c.target); err != nil {
		return err
	}
	if err := w.completeIndexes(ctx, c.target, redefined); err != nil {
		return err
	}
	return w.finish(ctx, c)
}

// provideInPlace leaves a domain's new constraints to the next copy, since rows that are still in the log need not meet them.
// It replaces no type of a table that grows, whose rows no copy would bring back.
func (w *writer) provideInPlace(ctx context.Context, need change.Definition, grows bool) error {
	d, err := findDefinition(ctx, w.conn, need)
	if err != nil || d.onlyLacksChecks() || grows && d.OID != 0 && !d.sameBase() {
		return err
	}
	return w.provide(ctx, nil, need)
}

// requireSmall is for a change that rewrites a table.
func (w *writer) requireSmall(ctx context.Context, t *target) error {
	size, err := w.size(ctx, t)
	if size > smallTable {
		return fmt.Errorf("%w: to rewrite a large table would keep its readers waiting", sink.ErrNeedsCopy)
	}
	return err
}

// exec runs statements without preparing them.
func (w *writer) exec(ctx context.Context, statements ...string) error {
	if len(statements) == 0 {
		return nil
	}
	return w.conn.PgConn().Exec(ctx, strings.Join(statements, "; ")).Close()
}

func (w *writer) execFenced(ctx context.Context, statements ...string) error {
	return w.fenced(ctx, func() error { return w.exec(ctx, statements...) })
}

func (w *writer) rename(ctx context.Context, from change.Name, after *change.Table) error {
	to := after.Name
	if from == to {
		return nil
	}
	if err := w.lockNames(ctx, *after); err != nil {
		return err
	}
	both, err := readTargets(ctx, w.conn, []change.Table{{Name: from}, {Name: to}})
	if err != nil {
		return err
	}
	owners, err := readOwners(ctx, w.conn)
	if err != nil {
		return err
	}
	renamed, err := check.Locate(w.id.Job,
		check.Found{Name: from.String(), Exists: both[0].OID != 0, Owners: owners[from]},
		check.Found{Name: to.String(), Exists: both[1].OID != 0, Owners: owners[to]})
	if renamed || err != nil {
		return err
	}
	if err := w.move(ctx, both[0].OID, from, to); err != nil {
		return err
	}
	if err := w.exec(ctx, disown(w.id.Job, from), disown(w.id.Job, to)); err != nil {
		return err
	}
	return w.own(ctx, after, owners[from].Made())
}
