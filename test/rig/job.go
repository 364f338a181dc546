package rig

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/baton-cdc/baton/test/servers"
)

// Job is a job under test. Set its fields before it is applied or run.
type Job struct {
	Name         string
	Source, Sink Database
	// SourceAddr and SinkAddr are where Baton connects: the servers, unless a test puts a Link between.
	SourceAddr, SinkAddr string
	// Options holds further lines of the job file.
	Options string

	t       T
	dir     string
	granted bool
	cluster *Cluster
	addr    string // the coordinator's
}

var jobs atomic.Int64

// NewJob defines a job with a name of its own.
func NewJob(t T, source, sink Database) *Job {
	t.Helper()
	return &Job{Name: fmt.Sprint("job", jobs.Add(1)), Source: source, Sink: sink,
		SourceAddr: source.Addr(), SinkAddr: sink.Addr(), t: t, dir: servers.TempDir(t)}
}

// Grant gives both roles their privileges. It acts once: a test can call it early and then take some away.
func (j *Job) Grant() {
	j.t.Helper()
	if !j.granted {
		j.Source.Grant(j.t, SourceSide)
		j.Sink.Grant(j.t, SinkSide)
		j.granted = true
	}
}

// File calls Grant, writes the job file and returns its path.
func (j *Job) File() string {
	j.t.Helper()
	j.Grant()
	path := filepath.Join(j.dir, j.Name+".yaml")
	Must(j.t, os.WriteFile(path, fmt.Appendf(nil, "name: %s\nfrom: %s\nto: %s\n%s\n",
		j.Name, j.Source.JobURL(j.SourceAddr), j.Sink.JobURL(j.SinkAddr), j.Options), 0o600))
	return path
}

// Run starts `baton run`. Every call for one job uses the same data folder and address.
func (j *Job) Run(options Options, flags ...string) *Node {
	j.t.Helper()
	if j.addr == "" {
		j.addr = servers.FreeAddr(j.t)
	}
	node := Launch(j.t, "baton run", "baton", options.env(),
		append([]string{"run", j.File(), "--data-dir", filepath.Join(j.dir, "data"), "--listen", j.addr}, flags...)...)
	node.Addr = j.addr
	return node
}

// Apply gives the job to a cluster and returns what `baton apply` said.
func (j *Job) Apply(cluster *Cluster) Result {
	j.t.Helper()
	j.cluster, j.addr = cluster, cluster.Addr()
	return j.Try("apply", j.File())
}

// Submit is an Apply that has to succeed.
func (j *Job) Submit(cluster *Cluster) {
	j.t.Helper()
	if result := j.Apply(cluster); result.Code != 0 {
		j.t.Fatalf("baton apply: %v", result)
	}
}

// Start submits the job and waits until the sink has caught up.
func (j *Job) Start(cluster *Cluster) {
	j.t.Helper()
	j.Submit(cluster)
	j.Wait()
}

// Try runs a baton command against the job's coordinator.
func (j *Job) Try(args ...string) Result {
	j.t.Helper()
	return Baton(j.t, j.env(), args...)
}

// env leads a baton command to the job's coordinator.
func (j *Job) env() []string {
	env := []string{"BATON_ADDR=" + j.addr}
	if j.cluster != nil {
		env = append(env, j.cluster.certs.env("client")...)
	}
	return env
}

// Do runs `baton VERB JOB FLAGS`, which has to succeed, and returns its output.
func (j *Job) Do(verb string, flags ...string) string {
	j.t.Helper()
	result := j.Try(append([]string{verb, j.Name}, flags...)...)
	if result.Code != 0 {
		j.t.Fatalf("baton %s: %v", verb, result)
	}
	return result.Stdout
}

// Wait returns when the sink holds all that the source has now.
func (j *Job) Wait() {
	j.t.Helper()
	j.Do("wait")
}

// RequireEqual waits, and then compares every table. The source must be quiet.
func (j *Job) RequireEqual() {
	j.t.Helper()
	j.Wait()
	Must(j.t, Compare(j.t, j.Source, j.Sink))
}

// RequireStop requires `baton wait` to fail, and the job to have stopped with all the phrases in its error.
func (j *Job) RequireStop(phrases ...string) {
	j.t.Helper()
	if result := j.Try("wait", j.Name); result.Code == 0 {
		j.t.Fatalf("baton wait succeeded, but the job should have stopped with %q", phrases)
	}
	Must(j.t, Mentions(j.AwaitState("failed").Error, phrases...))
}

// Mentions returns an error unless the text has every phrase, in any case.
func Mentions(text string, phrases ...string) error {
	for _, phrase := range phrases {
		if !strings.Contains(strings.ToLower(text), strings.ToLower(phrase)) {
			return fmt.Errorf("%q is missing from: %s", phrase, text)
		}
	}
	return nil
}

// Status is the output of `baton status JOB --json`.
type Status struct {
	Name, ID, State, Reader, Health, Position, Error, Detail string

	Tables []struct{ Name, State, Reason string }

	Generation          uint64
	LagSeconds          *float64 `json:"lag_seconds"` // nil if unknown
	LagBytes            uint64   `json:"lag_bytes"`
	RetainedBytes       uint64   `json:"retained_bytes"`
	SetupTimeouts       int      `json:"setup_timeouts"`
	MappedValues        uint64   `json:"mapped_values"`
	SetupTimeoutSeconds float64  `json:"setup_timeout_seconds"`
}

// Level reports whether the job is streaming, and known to have no lag.
func (s Status) Level() bool {
	return s.State == "streaming" && s.LagSeconds != nil && *s.LagSeconds == 0
}

// LagsBy reports whether the job is known to be at least so many seconds behind.
func (s Status) LagsBy(seconds float64) bool { return s.LagSeconds != nil && *s.LagSeconds >= seconds }

// Tag is the name of the job's slot and publication, and the start of its sessions' names.
func (s Status) Tag() string { return "baton_" + strings.ReplaceAll(s.ID, "-", "") }

// Session is the name of the stream task's sessions.
func (s Status) Session() string { return fmt.Sprintf("%s_0_%d", s.Tag(), s.Generation) }

// Status returns the job's status.
func (j *Job) Status() Status {
	j.t.Helper()
	return j.AwaitStatus("any", func(Status) bool { return true })
}

// AwaitStatus returns the first status that is wanted. It rides out a coordinator that is starting, but not a failed job.
func (j *Job) AwaitStatus(what string, wanted func(Status) bool) (status Status) {
	j.t.Helper()
	Eventually(j.t, func() error {
		result := j.Try("status", j.Name, "--json")
		status = Status{}
		if err := json.Unmarshal([]byte(result.Stdout), &status); err != nil {
			return fmt.Errorf("baton status: %w: %v", err, result)
		}
		if wanted(status) {
			return nil
		}
		if status.State == "failed" {
			j.t.Fatalf("waiting for %s, but the job failed: %s", what, status.Error)
		}
		return fmt.Errorf("waiting for %s, but the status is %+v", what, status)
	})
	return status
}

// AwaitState returns the first status in that state.
func (j *Job) AwaitState(state string) Status {
	j.t.Helper()
	return j.AwaitStatus(state, func(s Status) bool { return s.State == state })
}

// AwaitSuccessor returns the first status in which a later generation is streaming.
func (j *Job) AwaitSuccessor(generation uint64) Status {
	j.t.Helper()
	return j.AwaitStatus(fmt.Sprint("a successor of generation ", generation), func(s Status) bool {
		return s.State == "streaming" && s.Generation > generation
	})
}

// Owner returns the cluster's reader that has the job's stream.
func (j *Job) Owner() *Node {
	j.t.Helper()
	return j.cluster.Reader(j.AwaitStatus("an owner", func(s Status) bool { return s.Reader != "" }).Reader)
}

// Task is one entry of `baton tasks JOB --json`.
type Task struct {
	Generation              uint64
	FamilyRoot              uint64 `json:"family_root"`
	Reader, Outcome, Reason string
	Path                    []string
}

// Tasks returns the job's tasks, past and present.
func (j *Job) Tasks() (tasks []Task) {
	j.t.Helper()
	Must(j.t, json.Unmarshal([]byte(j.Do("tasks", "--json")), &tasks))
	return tasks
}

// CopyRuns returns how many copies the job has begun, the first included.
func (j *Job) CopyRuns() int {
	j.t.Helper()
	runs := map[string]bool{}
	for _, task := range j.Tasks() {
		if len(task.Path) > 2 {
			runs[task.Path[1]] = true
		}
	}
	return len(runs)
}

// AwaitNote returns when the job's status gives a table that state, and requires the phrases in its reason.
func (j *Job) AwaitNote(table, state string, phrases ...string) {
	j.t.Helper()
	j.AwaitStatus(table+" to be "+state, func(s Status) bool {
		return slices.ContainsFunc(s.Tables, func(note struct{ Name, State, Reason string }) bool {
			return note.Name == table && note.State == state && Mentions(note.Reason, phrases...) == nil
		})
	})
}

// RequireOutcome waits for a generation to end, and requires one of the outcomes.
func (j *Job) RequireOutcome(generation uint64, outcomes ...string) {
	j.t.Helper()
	Eventually(j.t, func() error {
		tasks := j.Tasks()
		i := slices.IndexFunc(tasks, func(task Task) bool { return task.Generation == generation })
		if i < 0 || tasks[i].Outcome == "running" {
			return fmt.Errorf("generation %d has not ended: %+v", generation, tasks)
		}
		if !slices.Contains(outcomes, tasks[i].Outcome) {
			j.t.Fatalf("want the outcome %q, got %+v", outcomes, tasks[i])
		}
		return nil
	})
}

// AwaitNoSessions returns when Baton has no session left at source or sink.
func (j *Job) AwaitNoSessions() {
	j.t.Helper()
	Eventually(j.t, func() error {
		if left := append(j.Source.Sessions(j.t), j.Sink.Sessions(j.t)...); len(left) > 0 {
			return fmt.Errorf("sessions are left: %q", left)
		}
		return nil
	})
}

// Drop drops the job, and requires that nothing of it stays at the source and no session anywhere.
func (j *Job) Drop() {
	j.t.Helper()
	j.Do("drop")
	if left := j.Source.Belongings(j.t); len(left) > 0 {
		j.t.Fatalf("baton drop left %q at the source", left)
	}
	j.AwaitNoSessions()
}
