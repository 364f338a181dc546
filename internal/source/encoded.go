package source

import "github.com/baton-cdc/baton/internal/change"

// Encoded is a Reader of a sink that keeps values in an encoding from which the source's cannot always be
// recovered, so that rows are compared in that encoding. Its Inspect only names the tables that exist,
// and it reads each as the job describes it to the sink.
type Encoded interface {
	Reader
	// Encoder returns a function that spells a row of the source as Copy would give it. A result is valid until the next call.
	Encoder(table change.Table) (func(change.Row) change.Row, error)
}
