package mysqlschema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
)

// A sink keeps each record as a row of the job, the object and the record, the last two in JSON.

// recordsOf ends a query for a job's records. With others, those of any other job come first, for a caller that may not know the job.
func recordsOf(id task.ID, others bool) string {
	if others {
		return fmt.Sprintf("ORDER BY job = '%s'", id.Job)
	}
	return fmt.Sprintf("WHERE job = '%s'", id.Job)
}

// encodeRecords returns the object and the record of each row. The record is empty for one that is to be removed.
func encodeRecords(records map[key]*record) (rows [][2]string) {
	for _, k := range slices.SortedFunc(maps.Keys(records), key.compare) {
		// Neither holds anything but strings and truth values, which always have an encoding.
		object, _ := json.Marshal([]string{string(k.Kind), k.Table.Schema, k.Table.Name, k.Name})
		var content []byte
		if records[k] != nil {
			content, _ = json.Marshal(records[k])
		}
		rows = append(rows, [2]string{string(object), string(content)})
	}
	return rows
}

func decodeRecords(rows [][]string) (map[key]record, error) {
	records := make(map[key]record, len(rows))
	for _, row := range rows {
		var object [4]string
		var r record
		if err := errors.Join(json.Unmarshal([]byte(row[0]), &object), json.Unmarshal([]byte(row[1]), &r)); err != nil {
			return nil, fault.Stopf("delete that row", "the sink's record of the object %s cannot be read: %w", row[0], err)
		}
		records[key{kind(object[0]), change.Name{Schema: object[1], Name: object[2]}, object[3]}] = r
	}
	return records, nil
}
