package pipeline

import (
	"context"
	"log/slog"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/reader/plan"
)

// buildIndexes builds one table's at a time, to know which table the sink's advice is about.
func (p *Pipeline) buildIndexes(ctx context.Context, writer *output, t *plan.Task) error {
	written := t.Written()
	for i, table := range transform.Sinks(written) {
		var advice fault.Findings
		err := p.persist(ctx, "building indexes", func() (err error) {
			advice, err = writer.store.BuildIndexes(ctx, []change.Table{table})
			return err
		})
		if err != nil {
			return err
		}
		for _, finding := range advice {
			missing := p.describeMissing(&written[i], finding)
			slog.WarnContext(ctx, missing.Cause, "job", p.task.Spec.Name, "fix", missing.Fix)
			t.Tables[i].MissingIndexes = append(t.Tables[i].MissingIndexes, missing)
		}
	}
	return nil
}

func (p *Pipeline) describeMissing(table *transform.Table, advice fault.Finding) plan.MissingIndex {
	missing := plan.MissingIndex{Cause: advice.Message, Fix: advice.Fix.For(p.task.Spec.ForRemedies()).String()}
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
