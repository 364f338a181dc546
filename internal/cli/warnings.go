package cli

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/baton-cdc/baton/internal/task"
)

const repeatWarningAfter = time.Minute

// warnings is the log handler of the coordinator and the reader inside `baton run`. It keeps what
// a person needs, and shows a cause once however many tasks and retries run into it.
type warnings struct {
	screen *screen
	job    string // the run's own, whose failure is reported when the run ends
	shown  *recent
	attrs  []slog.Attr
}

func newWarnings(screen *screen, job string) warnings {
	return warnings{screen: screen, job: job, shown: &recent{at: map[string]time.Time{}}}
}

func (warnings) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (w warnings) WithAttrs(attrs []slog.Attr) slog.Handler {
	w.attrs = slices.Concat(w.attrs, attrs)
	return w
}

func (w warnings) WithGroup(string) slog.Handler { return w }

func (w warnings) Handle(_ context.Context, record slog.Record) error {
	values := map[string]string{}
	for _, attr := range slices.AppendSeq(slices.Clone(w.attrs), record.Attrs) {
		values[attr.Key] = attr.Value.String()
	}
	job, outcome, cause := values["job"], values["outcome"], cmp.Or(values["reason"], values["error"])
	isNew := w.shown.add(job+" "+cmp.Or(cause, record.Message), record.Time)
	if !isNew || job == w.job && outcome == string(task.Failed) {
		return nil
	}
	parts := slices.DeleteFunc([]string{job, record.Message, outcome, cause}, func(part string) bool { return part == "" })
	w.screen.logf("%s", strings.Join(parts, ": "))
	return nil
}

// recent is a set of texts that forgets each after a while.
type recent struct {
	mu sync.Mutex
	at map[string]time.Time
}

// add reports whether the text is new.
func (r *recent) add(text string, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.at, func(_ string, at time.Time) bool { return now.Sub(at) >= repeatWarningAfter })
	_, known := r.at[text]
	if !known {
		r.at[text] = now
	}
	return !known
}
