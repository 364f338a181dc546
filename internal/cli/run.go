package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/baton-cdc/baton/internal/access"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/web"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/reader"
)

const (
	localReader  = "local"
	pollInterval = 200 * time.Millisecond
)

// run is one invocation of `baton run`.
type run struct {
	*app
	listen, web   string
	untilCaughtUp bool

	credentials access.Credentials
	spec        *job.Spec
	screen      *screen
	log         *slog.Logger
	session     *session
	// name is that of the job that it follows: the spec's or, after a cutover, the reverse job's.
	name             string
	sourceIsPostgres bool
	// leavesJob is set while the job exists and is unfinished, so that it outlasts this process.
	leavesJob bool
}

func (a *app) runCommand() *cobra.Command {
	r := &run{app: a}
	cmd := a.withSpec(&cobra.Command{
		Use:   "run",
		Short: "Run a job in this process; run it again to carry on where it stopped",
	}, r.execute)
	cmd.Flags().StringVar(&r.listen, "listen", anyLoopbackPort, "the `ADDR` of the coordinator's API; port 0 takes a free one")
	cmd.Flags().StringVar(&r.web, "web", anyLoopbackPort, "the `ADDR` of the dashboard, metrics and health, or "+web.Off)
	cmd.Flags().BoolVar(&r.untilCaughtUp, "until-caught-up", false, "exit once the sink holds all that the source has now")
	a.files.AddServerFlags(cmd.Flags())
	return cmd
}

func (r *run) execute(ctx context.Context, spec *job.Spec) error {
	if r.addr != "" {
		return errors.New("`baton run` has a coordinator of its own: use --listen to place it, or `baton apply` to send the job to --addr")
	}
	var err error
	if r.credentials, err = r.files.Load(r.process.Env); err != nil {
		return err
	}
	r.spec, r.name, r.screen = spec, spec.Name, newScreen(r.process.Stderr)
	r.sourceIsPostgres = spec.From.Engine() == change.Postgres
	r.log = slog.New(newWarnings(r.screen, spec.Name))
	slog.SetDefault(r.log) // tasks log there, and must not write across the live line

	err = r.coordinate(ctx)
	r.screen.close()
	if r.leavesJob {
		r.sayHowToCarryOn()
	}
	switch {
	case !errors.Is(err, errInterrupted):
		return err
	case r.untilCaughtUp:
		return errors.New("interrupted before the sink had caught up")
	}
	return nil
}

// coordinate runs the coordinator for as long as work lasts. A service's own error comes first,
// since it is the cause of any other.
func (r *run) coordinate(signalled context.Context) error {
	dir := dataDir(cmp.Or(r.dataDir, defaultDataDir))
	outcome := func(err error) error {
		if err != nil && signalled.Err() != nil {
			return errInterrupted
		}
		return err
	}
	s, err := dir.open(signalled, r.listen, r.web, r.credentials, r.log)
	if err != nil {
		return outcome(err)
	}
	r.session = s
	dir.hideFromGit()
	published, err := dir.publish(s.addr)
	if err != nil {
		return errors.Join(err, s.close())
	}
	ctx, cancel := s.own.bind(signalled)
	defer cancel()
	err = outcome(s.explain(r.work(ctx)))
	return cmp.Or(errors.Join(published.Close(), s.close()), err)
}

// work applies the job before it starts the reader, so that no task runs on the stored definition.
func (r *run) work(ctx context.Context) error {
	r.screen.setLine(r.spec.Name + ": checking source and sink")
	applied, err := apply(ctx, r.session, r.spec, r.screen.lines)
	if err != nil {
		return err
	}
	r.leavesJob = true
	if err := r.introduce(ctx, applied); err != nil {
		return err
	}
	worker, err := startService(anyLoopbackPort, r.credentials, func(ctx context.Context, listener net.Listener) error {
		return reader.Serve(ctx, listener, reader.Config{Name: localReader, Coordinators: []string{r.session.addr}, Log: r.log, Access: r.credentials})
	})
	if err != nil {
		return err
	}
	working, cancel := worker.bind(ctx)
	defer cancel()
	err = r.follow(working)
	r.screen.setLine(r.name + ": stopping")
	stopped := worker.stop()
	if err != nil {
		r.session.viewers.letRefresh(ctx)
	}
	return cmp.Or(stopped, err)
}

func (r *run) introduce(ctx context.Context, applied *batonv1.ApplyResponse) error {
	name := r.spec.Name
	switch state := applied.GetJob().GetState(); {
	case applied.GetCreated():
		r.screen.logf("%s: new job, %s -> %s", name, r.spec.From, r.spec.To)
	case state == batonv1.JobState_JOB_STATE_COMPLETED:
		r.screen.logf("%s: this snapshot was taken earlier; for a new one, run `%s` and empty the sink's tables", name, r.hint("drop"))
	case state == batonv1.JobState_JOB_STATE_PAUSED:
		r.screen.logf("%s: this job was paused, and stays so until you run `%s`", name, r.hint("resume"))
	case state == batonv1.JobState_JOB_STATE_CUT_OVER:
		// Following the job says what has become of it.
	default:
		r.screen.logf("%s: carrying on, %s -> %s", name, r.spec.From, r.spec.To)
	}
	if url := r.session.dashboard; url != "" {
		r.screen.logf("dashboard: %s", url)
	}
	all, err := r.session.ListJobs(ctx, &batonv1.ListJobsRequest{})
	for _, other := range all.GetJobs() {
		if other.GetName() != name && other.GetName() != applied.GetJob().GetCutover().GetReverseJob() && needsReader(other.GetState()) {
			r.screen.logf("%s: this job shares the data directory, so it runs too", other.GetName())
		}
	}
	return err
}

// errReversed means that the job has been cut over, and that the run now has its reverse job to follow.
var errReversed = errors.New("the job has been cut over")

// follow shows the progress of the job, and then of each reverse job, until the run is over.
func (r *run) follow(ctx context.Context) error {
	for {
		if err := r.followJob(ctx); !errors.Is(err, errReversed) {
			return err
		}
	}
}

func (r *run) followJob(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	waited := make(chan error, 1)
	if r.untilCaughtUp {
		name := r.name
		go func() {
			_, err := r.session.awaitCaughtUp(ctx, name)
			waited <- err
		}()
	}
	story := narrator{screen: r.screen}
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		if over, err := r.poll(ctx, &story); over {
			return err
		}
		select {
		case <-ticker.C:
		case err := <-waited:
			if _, cause := r.poll(ctx, &story); err != nil {
				return cmp.Or(cause, err)
			}
			r.screen.logf("%s: caught up", r.name)
			return nil
		}
	}
}

func (r *run) poll(ctx context.Context, story *narrator) (over bool, err error) {
	name := r.name
	reply, err := r.session.GetJob(ctx, &batonv1.GetJobRequest{Job: name})
	switch {
	case status.Code(err) == codes.NotFound:
		r.leavesJob = false
		if r.untilCaughtUp {
			return true, fmt.Errorf("job %s was dropped before the sink had caught up", name)
		}
		r.screen.logf("%s: dropped", name)
		return true, nil
	case err != nil:
		return status.Code(err) != codes.Unavailable || ctx.Err() != nil, err
	}
	current := reply.GetJob()
	if current.GetState() == batonv1.JobState_JOB_STATE_FAILED {
		return true, fmt.Errorf("job %s failed: %s", name, current.GetError())
	}
	if current.GetState() == batonv1.JobState_JOB_STATE_CUT_OVER {
		return true, r.afterCutover(current)
	}
	story.tell(current, time.Now())
	r.sourceIsPostgres = strings.HasPrefix(current.GetFrom(), "postgres")
	completed := current.GetState() == batonv1.JobState_JOB_STATE_COMPLETED
	r.leavesJob = !completed
	return completed && !r.untilCaughtUp, nil
}

func (r *run) afterCutover(ended *batonv1.JobStatus) error {
	reverse := ended.GetCutover().GetReverseJob()
	if reverse == "" {
		r.screen.logf("%s: cut over to %s, so there is nothing more to do", r.name, ended.GetTo())
		r.leavesJob = false
		return nil
	}
	r.screen.logf("%s: cut over to %s; going on with %s, which streams back", r.name, ended.GetTo(), reverse)
	r.name = reverse
	return errReversed
}

func (r *run) sayHowToCarryOn() {
	if r.spec.Mode == job.Snapshot {
		r.errOut.printf("Job %s is unfinished. Run the same command to finish it.\n", r.name)
		return
	}
	r.errOut.printf("Job %s is stopped. Run the same command to carry on.\n", r.name)
	if r.sourceIsPostgres {
		r.errOut.printf("Until then the source keeps its log for the job, which can fill its disk. To end the job for good:\n")
	} else {
		r.errOut.printf("Do so before the source's binary log expires. To end the job for good:\n")
	}
	r.errOut.printf("  %s\n", r.hint("drop"))
}

// hint spells a command that reaches this job from the same shell.
func (r *run) hint(verb string) string {
	command := "baton " + verb + " " + r.name
	if addr, _ := r.process.Env("BATON_ADDR"); r.dataDir == "" && addr == "" {
		return command
	}
	return command + " --data-dir " + fault.ShellWord(cmp.Or(r.dataDir, defaultDataDir))
}
