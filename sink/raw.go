package sink

import (
	"context"
	"io"
)

// RawLoader is a Writer that can take a split's rows as a source of its own engine sent them.
type RawLoader interface {
	// RawColumns names the columns that LoadRaw expects, or none if a value of the table could mean
	// something else to the sink than to the source.
	RawColumns(table int) []string
	// LoadRaw is Apply for rows in PostgreSQL's binary COPY format. It returns their number.
	LoadRaw(ctx context.Context, table int, rows io.Reader) (uint64, error)
}
