package change

// Op is what a Change does.
type Op uint8

// The kinds of change.
const (
	Insert Op = iota + 1
	Update
	Delete
	Truncate
	// Cascade is a packed Cause. It is never folded: see Buffer.Folds.
	Cascade
)

// Change is one event of the source's log.
type Change struct {
	Table int // index into the job's tables
	Op    Op
	// Old is the row before an Update or Delete. Only its key columns count, unless the table has
	// no key or the sink needs events. An Update that keeps its key may leave it nil. For a sink that needs
	// events it has all that the log has, and is Unchanged where the log lacks a value.
	Old Row
	// New is the row after an Insert or Update. In an Update of a table with a key, columns outside
	// the key may be Unchanged.
	New Row
	// Txn is the transaction that made the change.
	Txn *Txn
	// Place is set only for a sink that needs events.
	Place Place
}

// Place is where the log has a change.
type Place struct {
	// Offset is the change's LSN, or the offset of its event in the file of Txn.At.
	Offset uint64
	// Row counts the rows of one event, from zero.
	Row uint32
}

// Batch is the net effect of a run of changes. Its rows are valid until the call that received it returns.
type Batch struct {
	Deltas []*Delta // at most one for each table; neither they nor their rows are in the log's order
	// Replay means that the sink may already hold later versions of these rows, or lack the earlier
	// ones. Otherwise a Delete, Update or Move that finds no row shows that the sink has diverged.
	Replay bool
	// Cascades are to be carried out in order, after the deltas. Only a sink that says it can is given any.
	Cascades []Cause
}

// Delta is the net effect on one table. To apply it: empty the table if Truncate is set; read the
// values that Moves need; remove Deletes and the keys of Upserts; then write the rest in any order.
// No key is written twice.
type Delta struct {
	Table    int // index into the job's tables
	Truncate bool
	// MarkDeletedAt, if set, is an Instant. Every row in the table's scope first gets it as its
	// CommittedAtColumn, and true as its DeletedColumn. Only a sink that keeps deleted rows is given one.
	MarkDeletedAt []byte
	// Deletes are keys. For a table without a key they are whole rows, and each removes one equal row.
	Deletes []Row
	// Inserts are complete rows whose keys the table does not hold.
	Inserts []Row
	// Updates replace the row with the same key, which keeps its values where they say Unchanged.
	Updates []Row
	// Upserts are complete rows whose keys the table may hold. Only a replay has them.
	Upserts []Row
	Moves   []Move
}

// Move inserts a row that takes its Unchanged values from the row that had another key before the batch.
type Move struct {
	From Row // a key
	Row  Row
}
