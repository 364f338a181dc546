package change

// Computation says when another server of the same engine is sure to give a generated column the
// values that it has at the source. No server is sure to for a column that has none.
type Computation struct {
	Column string `json:"column"`
	// Expression is the clause that the column must have there, and Inputs the types of the columns that it reads, by name.
	Expression string            `json:"expression"`
	Inputs     map[string]string `json:"inputs,omitempty"`
	// Assumes has what that server must have in common with the source, such as its "encoding".
	Assumes map[string]string `json:"assumes,omitempty"`
}

// ComputationOf returns nil if the column has none.
func (t *Table) ComputationOf(column string) *Computation {
	for i := range t.Computations {
		if t.Computations[i].Column == column {
			return &t.Computations[i]
		}
	}
	return nil
}
