package pipeline

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
)

// missingIndex is a sink's advice on an index that it left out. The ledger keeps it until the
// table is copied again, so that every later task can report it.
type missingIndex struct {
	// Name is the index's at the source. It is empty if the advice is not about one index.
	Name  string `json:"name,omitempty"`
	Cause string `json:"cause"`
	Fix   string `json:"fix"`
}

// buildIndexes builds one table's at a time, to know which table the sink's advice is about.
func (p *Pipeline) buildIndexes(ctx context.Context, writer *output, split *splitState) error {
	split.MissingIndexes = make([][]missingIndex, len(split.Tables))
	for i, table := range transform.Sinks(split.Tables) {
		var advice fault.Findings
		err := p.persist(ctx, "building indexes", func() (err error) {
			advice, err = writer.store.BuildIndexes(ctx, []change.Table{table})
			return err
		})
		if err != nil {
			return err
		}
		p.watchdog.beat()
		for _, finding := range advice {
			missing := p.describeMissing(&split.Tables[i], finding)
			slog.WarnContext(ctx, missing.Cause, "job", p.task.Spec.Name, "fix", missing.Fix)
			split.MissingIndexes[i] = append(split.MissingIndexes[i], missing)
		}
	}
	return nil
}

func (p *Pipeline) describeMissing(table *transform.Table, advice fault.Finding) missingIndex {
	missing := missingIndex{Cause: advice.Message, Fix: advice.Fix.For(p.task.Spec.ForRemedies()).String()}
	for _, index := range table.Source.Indexes {
		if strings.HasPrefix(advice.Message, "index "+index.Name+" of ") {
			missing.Name = index.Name
		}
	}
	// A shadow will be gone by the time that anyone reads this, so a statement on it is of no use.
	if final := p.task.Spec.SinkName(table.Source.Name); table.Into != final {
		missing.Cause = strings.NewReplacer(table.Into.String(), final.String(), table.Into.Name, final.Name).Replace(missing.Cause)
		missing.Fix = "build it in the sink by hand, if you need it"
	}
	return missing
}

// indexNote reports the indexes that a table lacks in the sink, and still has at the source.
func (m *member) indexNote() (note task.TableNote, lacksAny bool) {
	var causes, fixes []string
	for _, missing := range m.MissingIndexes {
		if missing.Name != "" && !slices.ContainsFunc(m.Source.Indexes, func(index change.Index) bool { return index.Name == missing.Name }) {
			continue
		}
		causes, fixes = append(causes, missing.Cause), append(fixes, missing.Fix)
	}
	reason := strings.Join(causes, " | ") + ". To fix: " + strings.Join(slices.Compact(fixes), " | ")
	return task.TableNote{Table: m.Source.Name, State: task.TableLacksIndex, Reason: reason}, len(causes) > 0
}
