package fault

import (
	"fmt"
	"strings"

	"github.com/baton-cdc/baton/change"
)

// Finding is one result of preflight.
type Finding struct {
	Advice  bool   // the job can start all the same
	Message string // what was found, and where
	Fix     string // the statement or step that fixes it
	// Table is set if the finding concerns one table only, so that a running job can go on without it.
	Table change.Name
}

// Findings collects every result of preflight, so that all are reported at once.
type Findings []Finding

// Problemf adds a finding that keeps the job from starting.
func (f *Findings) Problemf(fix, format string, args ...any) {
	*f = append(*f, Finding{Message: fmt.Sprintf(format, args...), Fix: fix})
}

// Advisef adds a finding that does not keep the job from starting.
func (f *Findings) Advisef(fix, format string, args ...any) {
	*f = append(*f, Finding{Advice: true, Message: fmt.Sprintf(format, args...), Fix: fix})
}

// About attributes to a table the findings that are added until the returned function is called.
func (f *Findings) About(table change.Name) (done func()) {
	first := len(*f)
	return func() {
		for i := first; i < len(*f); i++ {
			(*f)[i].Table = table
		}
	}
}

// Err returns a Stop that lists every problem, or nil if there is only advice.
func (f Findings) Err() error {
	var messages, fixes []string
	for _, finding := range f {
		if !finding.Advice {
			messages = append(messages, finding.Message)
			fixes = append(fixes, finding.Fix)
		}
	}
	if len(messages) == 0 {
		return nil
	}
	return Stopf(strings.Join(fixes, " | "), "%s", strings.Join(messages, " | "))
}
