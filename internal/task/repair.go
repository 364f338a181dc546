package task

// Repair counts the rows that a repair wrote to a table.
type Repair struct {
	Updated  uint64 `json:"updated,omitempty"`
	Inserted uint64 `json:"inserted,omitempty"`
	Deleted  uint64 `json:"deleted,omitempty"`
}
