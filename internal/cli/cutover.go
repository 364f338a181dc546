package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pgbouncer"
	"github.com/baton-cdc/baton/internal/cutover"
	"github.com/baton-cdc/baton/internal/job"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// cutoverPatience is how long the command waits for a coordinator that is away, or for a stage that is stuck.
const cutoverPatience = 15 * time.Second

// cutoverRun is one invocation of `baton cutover`. The coordinator does the work at the databases, since
// only it has their passwords. This process pauses the pools and runs the user's command.
type cutoverRun struct {
	*app
	name            string
	dryRun, reverse bool
	timeout         time.Duration
	console         *job.URL // PgBouncer's
	then            string

	job    *batonv1.JobStatus
	pools  *pgbouncer.Pools
	latest *batonv1.CutoverStatus
	// began is set once an attempt is this command's own.
	began bool
	// paused is set while the pools may be paused by this command, or by one that was killed.
	paused bool
	// pausedAt is when this command began to hold writes up, and is zero once they go on.
	pausedAt time.Time
	// ranThen is set once the user's command has been started, and switched once it has succeeded.
	ranThen, switched bool
}

func (a *app) cutoverCommand() *cobra.Command {
	c := &cutoverRun{app: a}
	cmd := &cobra.Command{
		Use: "cutover JOB", Args: arguments(1, 1),
		Short: "Stop writes at the source, and make the sink the primary",
		Example: "  baton cutover shop --dry-run\n" +
			"  baton cutover shop --reverse --pgbouncer postgres://admin@localhost:6432/pgbouncer --then ./switch.sh",
	}
	flags := cmd.Flags()
	flags.BoolVar(&c.dryRun, "dry-run", false, "only check lag, schema, long transactions and privileges")
	flags.BoolVar(&c.reverse, "reverse", false, "stream from the new primary back to the old one, so that there is a way back")
	flags.DurationVar(&c.timeout, "timeout", 10*time.Second, "the longest pause of writes, after which the application goes on at the source")
	console := flags.String("pgbouncer", "", "pause, reload and resume the pool through this console `URL`")
	flags.StringVar(&c.then, "then", "", "a shell `COMMAND` that switches the traffic to the sink; if it fails, the cutover is undone")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c.name = args[0]
		switch {
		case c.timeout <= 0:
			return usageError(cmd, errors.New("--timeout must be above zero"))
		case flags.Changed("then") && strings.TrimSpace(c.then) == "":
			return usageError(cmd, errors.New("--then is empty"))
		case flags.Changed("pgbouncer"):
			if err := c.parseConsole(*console); err != nil {
				return usageError(cmd, fmt.Errorf("--pgbouncer: %w", err))
			}
		}
		return c.execute(cmd.Context())
	}
	return cmd
}

func (c *cutoverRun) parseConsole(text string) error {
	if parsed, err := url.Parse(text); err == nil && parsed.Host != "" && strings.Trim(parsed.Path, "/") == "" {
		parsed.Path = "/pgbouncer"
		text = parsed.String()
	}
	console, err := job.ParseURL(text)
	if err == nil && console.Engine() != change.Postgres {
		err = errors.New("the URL must start with postgres://")
	}
	c.console = &console
	return err
}

func (c *cutoverRun) execute(ctx context.Context) error {
	// A lost terminal, or a `| tee` that Ctrl-C has ended, must not kill the process while the pools are
	// paused. The signals are caught, since the user's command would inherit their being ignored.
	discarded := make(chan os.Signal, 1)
	signal.Notify(discarded, syscall.SIGHUP, syscall.SIGPIPE)
	defer signal.Stop(discarded)

	err := c.attend(ctx)
	// An attempt that this command found unfinished has now been undone. So may its own have been, by a
	// coordinator that restarted after the traffic was switched.
	if err == nil && c.stage() == cutover.Undone && (!c.began || c.switched) && ctx.Err() == nil {
		c.out.printf("That attempt was undone (%s), so here is another.\n", c.latest.GetCause())
		c.began, c.latest = false, nil
		err = c.attend(ctx)
	}
	if err == nil && c.stage() == cutover.Done {
		err = c.switchLate(ctx)
	}
	err = errors.Join(err, c.resume(ctx))
	switch c.stage() {
	case cutover.Undone:
		return errors.Join(c.undone(), err)
	case cutover.Done:
		return c.done(ctx, err)
	}
	if err == nil && !c.dryRun {
		return errors.New("the coordinator stopped before the cutover began, so nothing was changed: run this again")
	}
	return err
}

func (c *cutoverRun) stage() cutover.Stage { return cutover.Stage(c.latest.GetStage()) }

func (c *cutoverRun) over() bool { return c.stage() == cutover.Done || c.stage() == cutover.Undone }

// findPools runs before anything is changed, so that a wrong URL or user stops the command there.
func (c *cutoverRun) findPools(ctx context.Context) error {
	if c.console == nil || c.pools != nil {
		return nil
	}
	source, sourceErr := url.Parse(c.job.GetFrom())
	sink, sinkErr := url.Parse(c.job.GetTo())
	if err := errors.Join(sourceErr, sinkErr); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, cutoverPatience)
	defer cancel()
	pools, err := pgbouncer.Find(ctx, *c.console, source, sink)
	if err != nil {
		return err
	}
	c.pools, c.paused = pools, c.job.GetCutover() != nil && !c.dryRun
	return nil
}

// pause is the command's part in the stage Ready.
func (c *cutoverRun) pause(ctx context.Context) error {
	c.pausedAt = time.Now()
	if c.pools == nil {
		return nil
	}
	c.out.printf("Pausing PgBouncer's pool %s\n", strings.Join(c.pools.Names, ", "))
	ctx, cancel := c.withinTimeout(ctx, c.pausedAt)
	defer cancel()
	c.paused = true
	err := c.pools.Pause(ctx)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w while PgBouncer waited for its clients' transactions or, in pool_mode session, for their connections to end", context.Cause(ctx))
	}
	return err
}

func (c *cutoverRun) withinTimeout(ctx context.Context, from time.Time) (context.Context, context.CancelFunc) {
	return context.WithDeadlineCause(ctx, from.Add(c.timeout), fmt.Errorf("the timeout of %v passed", c.timeout))
}

// switchTraffic runs the user's command, and ends it with its children when ctx ends.
func (c *cutoverRun) switchTraffic(ctx context.Context) error {
	if c.switched {
		return nil
	}
	c.ranThen = true
	cmd := exec.CommandContext(ctx, "sh", "-c", c.then)
	cmd.Stdout, cmd.Stderr = c.process.Stdout, c.process.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	switch {
	case err == nil:
		c.switched = true
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%w while the command of --then ran", context.Cause(ctx))
	default:
		return fmt.Errorf("the command of --then failed: %w", err)
	}
}

// switchLate is for a cutover that has gone through without the user's command having succeeded.
func (c *cutoverRun) switchLate(ctx context.Context) error {
	switch {
	case c.then == "", c.switched, c.latest.GetSwitched():
		return nil
	case c.ranThen:
		return fmt.Errorf("%s. The sink had already taken a write, so it stays the primary. "+
			"To fix: switch the traffic to it, or run this again, which only repeats that command", c.latest.GetCause())
	default:
		ctx, cancel := c.withinTimeout(ctx, time.Now())
		defer cancel()
		return c.switchTraffic(ctx)
	}
}

// resume lets the application go on, even after an interruption. That is safe at any stage, since a side
// that must not take writes refuses them.
func (c *cutoverRun) resume(ctx context.Context) error {
	if c.paused {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cutoverPatience)
		defer cancel()
		sinkIsOpen := c.switched && (c.stage() == cutover.Switching || c.stage() == cutover.Opening)
		if err := c.pools.Resume(ctx, c.sinkIsPrimary() || sinkIsOpen); err != nil {
			return fmt.Errorf("%w\nThe pool may still be paused. To fix: run this again, or RELOAD and RESUME in PgBouncer's console", err)
		}
		c.paused = false
	}
	if !c.pausedAt.IsZero() && (c.sinkIsPrimary() || c.sourceIsPrimary()) {
		c.out.printf("Writes paused for %v.\n", time.Since(c.pausedAt).Round(time.Millisecond))
		c.pausedAt = time.Time{}
	}
	return nil
}

func (c *cutoverRun) sinkIsPrimary() bool {
	return c.stage() == cutover.Retiring || c.stage() == cutover.Finishing || c.stage() == cutover.Done
}

func (c *cutoverRun) sourceIsPrimary() bool {
	return c.stage() == cutover.Cleaning || c.stage() == cutover.Undone
}

func (c *cutoverRun) printNote() {
	if note := c.latest.GetNote(); note != "" {
		c.out.printf("%s\n", note)
	}
}

func (c *cutoverRun) undone() error {
	c.printNote()
	message := fmt.Sprintf("the cutover was undone: %s\nThe source takes writes, and job %s goes on.", c.latest.GetCause(), c.name)
	if c.ranThen {
		message += "\nIf the command of --then has sent any traffic to the sink, switch it back."
	}
	return errors.New(message)
}

// done sums a finished cutover up, and returns err with whatever else has gone wrong.
func (c *cutoverRun) done(ctx context.Context, err error) error {
	c.printNote()
	c.out.printf("Job %s is cut over. The primary is now %s.\n", c.name, c.job.GetTo())
	reverse, undo := c.latest.GetReverseJob(), "run there"
	if reverse != "" {
		undo = "drop job " + reverse + ", and then run there"
	}
	c.out.printf("The old primary, %s, refuses writes. To undo that, %s:\n", c.job.GetFrom(), undo)
	for _, statement := range c.latest.GetUnblock() {
		c.out.printf("  %s;\n", statement)
	}
	if reverse == "" {
		if c.reverse {
			err = errors.Join(err, errors.New("the job was cut over without --reverse, so nothing streams back. To fix: start a job with `mode: existing` from the new primary to the old"))
		}
		return err
	}
	return errors.Join(err, c.call(ctx, func(ctx context.Context, s *session) error {
		_, err := s.waitWithin(ctx, reverse, time.Minute)
		if errors.Is(err, errIdle) {
			c.noteIfIdle(s)
		} else if err != nil {
			return fmt.Errorf("the reverse job does not stream: %w", s.explain(err))
		}
		c.out.printf("Job %s streams back to it. To go back, run `baton cutover %[1]s --reverse`.\n", reverse)
		return nil
	}))
}
