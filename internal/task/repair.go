package task

// Repair counts the rows that a repair wrote to a table.
type Repair struct {
	Updated  uint64 `json:"updated,omitempty"`
	Inserted uint64 `json:"inserted,omitempty"`
	Deleted  uint64 `json:"deleted,omitempty"`
	// Confirmed is zero unless the table was then seen to equal the source's snapshot.
	Confirmed Confirmation `json:"confirmed,omitzero"`
}

// Confirmation is a repair's finding that a table is equal.
type Confirmation struct {
	// Subject is a digest of which rows and columns were compared.
	Subject string `json:"subject"`
	Rows    uint64 `json:"rows"`
	// Generation is that of the task that compared them.
	Generation Generation `json:"generation"`
}
