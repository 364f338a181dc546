package mysqlconn

import (
	"context"
	"fmt"
	"slices"
)

// Process is a session of the server, as far as the user may see it.
type Process struct {
	ID, User, Host, Database, Command, State string
}

// Processes lists the server's sessions. It avoids information_schema.PROCESSLIST, which MySQL 9 cannot
// read while any statement in it holds an emoji or binary data.
func (c *Conn) Processes(ctx context.Context) ([]Process, error) {
	rows, err := c.Query(ctx, "SHOW PROCESSLIST")
	if err != nil {
		return nil, err
	}
	processes := make([]Process, len(rows))
	for i, row := range rows {
		processes[i] = Process{ID: row[0], User: row[1], Host: row[2], Database: row[3], Command: row[4], State: row[6]}
	}
	return processes, nil
}

// Process returns ErrNoRows if the session has ended, or the user may not see it.
func (c *Conn) Process(ctx context.Context, id uint32) (Process, error) {
	processes, err := c.Processes(ctx)
	if err != nil {
		return Process{}, err
	}
	wanted := fmt.Sprint(id)
	at := slices.IndexFunc(processes, func(p Process) bool { return p.ID == wanted })
	if at < 0 {
		return Process{}, ErrNoRows
	}
	return processes[at], nil
}
