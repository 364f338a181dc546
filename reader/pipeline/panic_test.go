package pipeline

import (
	"context"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/memory"
)

// panicIn panics in one method of a source or sink, with a row's value.
func panicIn(method string) memory.Hook {
	return func(ctx context.Context, call memory.Call) error {
		switch {
		case call.Method == method:
			panic("078-05-1120")
		case call.Method == "Sink.Evict":
			panic("even here")
		case call.Method == "Writer.Apply" && method == "Writer.Working": // which is asked only about a slow statement
			<-ctx.Done()
		}
		return ctx.Err()
	}
}

func TestPanicOnAnyGoroutineFailsOnlyTheTask(t *testing.T) {
	for _, method := range []string{"Sink.Claim", "Source.Copy", "Writer.Apply", "Writer.Working", "Log.Read", "Log.Audit", "Log.Tables"} {
		t.Run(method, func(t *testing.T) {
			withJob(t, 1, largeSplits, func(j *testJob) {
				t := j.t
				other := newTestJob(t, 2)
				other.startStreaming()
				j.setIntercept(panicIn(method))
				j.start()
				err := j.awaitFailure()
				message := err.Error()
				_, function, _ := strings.Cut(method, ".")
				for _, phrase := range []string{"ended as " + string(task.Failed), "panic", "." + function + " (", "panic_test.go:", "baton resume shop"} {
					if !strings.Contains(message, phrase) {
						t.Errorf("%q is missing from: %s", phrase, message)
					}
				}
				if strings.Contains(message, "078-05-1120") {
					t.Errorf("a row's value shows in: %s", message)
				}
				other.wantEqual()
			})
		})
	}
}
