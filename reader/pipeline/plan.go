package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strconv"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
)

const (
	defaultSplitBytes = 32 << 20
	typicalRowBytes   = 100
)

// plan is a copy run that has not been stored yet.
type plan struct {
	tables []engine.Candidate
	start  offsets.Checkpoint
	ranges [][]change.Range // by table; nil if nothing is to be copied
	// groups has the same number, and not zero, for tables that the log cannot make agree: those
	// through which one cascade can pass and, with no log to replay, all.
	groups []int
	// large marks the groups that are copied in splits and then settled. Any other is one split.
	large      map[int]bool
	splitBytes int64
}

// beginRun streams the live tables until others need a copy. It then fixes the log position for
// them, and stores them with their splits.
func (s *stream) beginRun(ctx context.Context) (err error) {
	if err := s.discardLitter(ctx); err != nil {
		return err
	}
	var found engine.Preflight
	if s.position == nil {
		s.describe("running preflight")
		found, err = s.survey(ctx)
	} else {
		s.describe("")
		err = s.followLive(ctx, nil, func(ctx context.Context, l *leg) (err error) {
			found, err = l.watch(ctx)
			return err
		})
	}
	if err != nil || s.state.resumable() {
		return err
	}
	for i := range s.state.Away {
		a := &s.state.Away[i]
		if !a.Left && !slices.ContainsFunc(found.Tables, func(t engine.Candidate) bool { return t.Source.Name == a.Name }) {
			a.Left, a.Reason = true, "it is no longer one of the job's tables at the source"
		}
	}
	if len(found.Tables) == 0 && s.position != nil {
		return s.save(ctx)
	}
	if found.Logged {
		s.state.Logged, s.ends = true, s.ends.WithLog()
	}
	p := plan{tables: found.Tables}
	err = s.alongside(ctx, s.position, func(ctx context.Context, _ *leg) error { return s.makePlan(ctx, &p) })
	if errors.Is(err, source.ErrChanged) {
		return nil
	}
	if err != nil {
		return err
	}
	return s.storePlan(ctx, &p)
}

func (s *stream) makePlan(ctx context.Context, p *plan) (err error) {
	_, dating := s.ends.Source.(source.Dating)
	tables, whole := make([]change.Table, len(p.tables)), make([]bool, len(p.tables))
	for i, t := range p.tables {
		tables[i], whole[i] = t.Source, len(t.Source.Key) == 0 || s.logless() && !dating
	}
	if !s.logless() {
		if p.start, err = s.pin(ctx, tables); err != nil {
			return err
		}
	}
	if s.task.Spec.Mode == job.Latest && s.state.Runs == 0 && s.state.Resynced == 0 {
		return nil
	}
	s.describe("planning the copy")
	size, err := splitBytes(pacedSplitBytes(s.task.Spec.CopyRowsPerSecond))
	if err != nil {
		return err
	}
	if p.ranges, err = s.ends.Source.Divide(ctx, s.task.ID, tables, whole, size); err != nil {
		return err
	}
	switch {
	case s.logless():
		p.groups = slices.Repeat([]int{1}, len(tables))
	case s.repairsChildren():
		p.groups = make([]int, len(tables))
	default:
		p.groups = change.CascadeGroups(tables)
	}
	p.splitBytes = size
	p.findLarge(whole)
	return nil
}

// findLarge marks the groups whose divisible tables are more than a split's worth.
func (p *plan) findLarge(whole []bool) {
	p.large = map[int]bool{}
	rows := map[int]uint64{}
	for i, group := range p.groups {
		if group == 0 || whole[i] {
			continue
		}
		_, several := rows[group]
		rows[group] += p.ranges[i][0].EstimatedRows
		if len(p.ranges[i]) > 1 || several && rows[group] > uint64(p.splitBytes)/typicalRowBytes {
			p.large[group] = true
		}
	}
}

func (s *stream) storePlan(ctx context.Context, p *plan) error {
	s.enter("creating tables in the sink")
	s.state.Runs++
	run := &copyRun{lane: lane{SourceState: p.start.SourceState}, Stage: copying, Position: offsets.Stored{Position: p.start.Position}}
	for i, t := range p.tables {
		name := t.Source.Name
		s.state.sendAway(name, "it shares cascading foreign keys with a table that is being copied", false)
		s.state.claimName(t.Into)
		m := member{Table: t.Table}
		if was, known := s.state.recall(name); known {
			if m.Former, m.Reason = was.Former, was.Reason; was.Left {
				m.Reason = "the source has a table of this name again"
			}
		} else if s.state.Runs > 1 {
			m.Reason = "it is new"
		}
		if m.Former != nil && m.Former.Name != m.Into {
			s.state.vacate(*m.Former)
		}
		if p.ranges != nil && p.large[p.groups[i]] {
			m.Group = p.groups[i]
		}
		if t.Held || t.Staged || t.Whole && p.ranges != nil && (len(p.ranges[i]) > 1 || m.Group != 0) {
			m.Shadow = s.ends.Store.Shadow(s.task.ID.Job, s.state.Runs, m.Into)
			// An attempt that did not finish may have left one with other columns.
			if err := s.writer.store.Discard(ctx, m.Shadow); err != nil {
				return err
			}
		}
		run.Members = append(run.Members, m)
	}
	s.state.Run = run
	tables := transform.Sinks(run.written())
	for i, ranges := range p.ranges {
		tables[i].EstimatedBytes = p.estimateBytes(ranges)
	}
	if err := s.writer.Create(ctx, tables); err != nil {
		return err
	}
	return s.storeSplits(ctx, s.splits(p))
}

// estimateBytes counts the rows too, because a table may have fewer ranges than its size calls for.
func (p *plan) estimateBytes(ranges []change.Range) int64 {
	return int64(len(ranges)) * max(p.splitBytes, int64(ranges[0].EstimatedRows)*typicalRowBytes)
}

func (s *stream) runName() string { return "copy-" + strconv.Itoa(s.state.Runs) }

// splits makes a split of each range, except that a small group is read in one snapshot.
func (s *stream) splits(p *plan) (splits []splitState) {
	run, splitOfGroup := s.state.Run, map[int]int{}
	for i, ranges := range p.ranges {
		m, group := &run.Members[i], p.groups[i]
		if p.large[group] {
			group = 0
		}
		exact := len(m.Source.Key) == 0 || group != 0 || p.tables[i].Whole && !m.shadowed()
		if s.logless() {
			if exact = p.large[p.groups[i]]; exact && len(m.Source.Key) == 0 {
				continue // only the snapshot that settles the others can read it
			}
		}
		for n, keys := range ranges {
			at, begun := splitOfGroup[group]
			if !begun || group == 0 {
				at, splitOfGroup[group] = len(splits), len(splits)
				splits = append(splits, splitState{
					Stage: copying, Path: []string{s.runName(), m.Source.Name.String(), strconv.Itoa(n + 1)}, Exact: exact,
				})
			}
			splits[at].Tables = append(splits[at].Tables, m.written())
			splits[at].Ranges = append(splits[at].Ranges, bounds{keys.Lower, keys.Upper, keys.EstimatedRows})
		}
	}
	return splits
}

// storeSplits stores the state together with the tasks of the run's next stage.
func (s *stream) storeSplits(ctx context.Context, splits []splitState) (err error) {
	entries := make([]ledger.Entry, 1+len(splits))
	for i, split := range splits {
		s.state.Units++
		split.versioned, entries[1+i].Unit = currentFormat, s.state.Units
		if entries[1+i].State, err = json.Marshal(split); err != nil {
			return err
		}
	}
	if entries[task.Stream], err = s.entry(); err != nil {
		return err
	}
	if err := s.writer.Plan(ctx, entries); err != nil {
		return err
	}
	s.announce()
	s.stored()
	return nil
}

func (s *stream) discardLitter(ctx context.Context) error {
	if len(s.state.Litter) == 0 {
		return nil
	}
	s.enter("removing unfinished copies from the sink")
	if err := s.host.RunSplits(ctx, task.CopyOrder{}); err != nil {
		return err
	}
	var kept []change.Name
	for _, shadow := range s.state.Litter {
		// One that somebody is reading, as a backup does, can go before the next copy.
		if err := s.writer.store.Discard(ctx, shadow); errors.As(err, new(*sink.Blocked)) {
			kept = append(kept, shadow)
		} else if err != nil {
			return err
		}
	}
	s.state.Litter = kept
	return s.save(ctx)
}

// pacedSplitBytes makes a split about ten seconds' worth of a copy rate, since each is read at full speed.
func pacedSplitBytes(rowsPerSecond int) int {
	const seconds, least = 10, 1 << 20
	if rowsPerSecond == 0 {
		return defaultSplitBytes
	}
	return min(max(rowsPerSecond*seconds*typicalRowBytes, least), defaultSplitBytes)
}

func splitBytes(unlessSet int) (int64, error) {
	text := cmp.Or(os.Getenv("BATON_SPLIT_BYTES"), strconv.Itoa(unlessSet))
	size, err := strconv.ParseInt(text, 10, 64)
	if err != nil || size < 1 {
		return 0, fault.Stopf("set it to a number of bytes, or unset it", "BATON_SPLIT_BYTES on the reader is %q", text)
	}
	return size, nil
}
