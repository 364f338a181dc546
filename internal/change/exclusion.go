package change

// Exclusion says why a column's values must not leave the source.
type Exclusion struct {
	// Entry is the entry of the job's exclude_columns or, if Implied, perhaps one with a mask.
	Entry string `json:"entry"`
	// Implied means that the entry names another column, from which this one is inherited or computed.
	Implied bool `json:"implied,omitempty"`
}

// Excluded reports whether a source must leave the column's values unread. Rows hold NULL for it.
func (c *Column) Excluded() bool { return c.Exclusion.Entry != "" }

// Computed reports whether the source derives the column's values from other columns.
func (c *Column) Computed() bool { return c.Native.Generated != "" || c.Absent }
