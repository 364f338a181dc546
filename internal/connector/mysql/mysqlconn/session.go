package mysqlconn

import (
	"context"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/task"
)

// A session's name is a set of user-level locks, because they are all that one session can see of
// another without privileges or performance_schema. They last exactly as long as the session, so a
// later one with the same number never has them. Locks can be tested but not listed: each name
// therefore ends in the session's number, and the generation is spelled with a lock for each bit.

func (c *Config) jobLock(job uuid.UUID) string {
	// Locks are server-wide, and a job's source and sink may share a server.
	return task.JobTag(uuid.NewSHA1(job, []byte(c.Database))) + "_"
}

func (c *Config) unitLock(id task.ID) string { return fmt.Sprintf("%s%d_", c.jobLock(id.Job), id.Unit) }

func generationLock(bit int) string { return fmt.Sprintf("baton_generation_bit%d_", bit) }

// Connect opens a session that belongs to a task, so that Evict can end it. It stays named while it
// serves a binlog dump.
func (c *Config) Connect(ctx context.Context, id task.ID) (*Conn, error) {
	conn, err := c.dial(ctx, map[string]string{"baton_session": id.Session()})
	if err != nil {
		return nil, err
	}
	var locks []string
	for rest := uint64(id.Generation); rest != 0; rest &= rest - 1 {
		locks = append(locks, generationLock(bits.TrailingZeros64(rest)))
	}
	// The unit comes last, so that whoever finds it reads a whole generation.
	locks = append(locks, c.jobLock(id.Job), c.unitLock(id))
	for i, lock := range locks {
		locks[i] = fmt.Sprintf("GET_LOCK(CONCAT('%s', CONNECTION_ID()), 0)", lock)
	}
	row, err := conn.QueryRow(ctx, "SELECT "+strings.Join(locks, " AND "))
	if err == nil && row[0] != "1" {
		err = fmt.Errorf("another session holds the locks of session %d", conn.ID())
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("name the session on %s: %w", c, err)
	}
	return conn, nil
}

// RequireBeside fails unless another session of the task is alive on the same server. It does not use that session.
func (c *Conn) RequireBeside(ctx context.Context, other *Conn, id task.ID) error {
	row, err := c.QueryRow(ctx, fmt.Sprintf("SELECT IS_USED_LOCK('%s%d') <> CONNECTION_ID()", c.config.unitLock(id), other.ID()))
	if err == nil && row[0] != "1" {
		return fmt.Errorf("%s no longer leads to the server that has session %d", c.config, other.ID())
	}
	return err
}

// Evict ends the sessions of id's unit up to and including its generation, over a fresh connection,
// and returns when they are gone and their transactions rolled back.
func (c *Config) Evict(ctx context.Context, id task.ID) error {
	return c.evictFresh(ctx, c.unitLock(id), id.Generation)
}

// EvictJob is Evict for every unit and generation of a job.
func (c *Config) EvictJob(ctx context.Context, job uuid.UUID) error {
	return c.evictFresh(ctx, c.jobLock(job), math.MaxUint64)
}

// EvictOver is Evict over a connection that is already open, and which it spares.
func (c *Config) EvictOver(ctx context.Context, conn *Conn, id task.ID) error {
	return evict(ctx, conn, c.unitLock(id), id.Generation)
}

func (c *Config) evictFresh(ctx context.Context, lock string, upTo task.Generation) error {
	server := *c
	server.Database = "" // sessions can outlive their database
	conn, err := server.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return evict(ctx, conn, lock, upTo)
}

func evict(ctx context.Context, conn *Conn, lock string, upTo task.Generation) error {
	generation := make([]string, 64)
	for bit := range generation {
		generation[bit] = fmt.Sprintf("(IS_USED_LOCK(CONCAT('%s', ID)) IS NOT NULL) << %d", generationLock(bit), bit)
	}
	// A session that is ending by itself may read as a lower generation, which does it no harm.
	named := fmt.Sprintf("IS_USED_LOCK(CONCAT('%s', ID)) = ID AND (%s) <= %d", lock, strings.Join(generation, " | "), upTo)
	killed := map[string]bool{}
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		sessions, err := testSessions(ctx, conn, named)
		if err != nil {
			return fmt.Errorf("look for the task's sessions: %w", err)
		}
		left := 0
		for _, session := range sessions {
			number := session[0]
			if session[1] == "1" && !killed[number] {
				killed[number] = true
				if err := conn.Run(ctx, "KILL CONNECTION "+number); err != nil && Code(err) != mysql.ER_NO_SUCH_THREAD {
					return fmt.Errorf("end session %s: %w", number, err)
				}
			}
			if killed[number] {
				left++
			}
		}
		if left == 0 {
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("wait for %d killed sessions to end: %w", left, context.Cause(ctx))
		}
	}
}

// testSessions returns the number of each other session, and whether it meets a condition on that ID.
func testSessions(ctx context.Context, conn *Conn, condition string) (answers [][]string, err error) {
	processes, err := conn.Processes(ctx)
	if err != nil {
		return nil, err
	}
	const mostInUnion = 200
	for some := range slices.Chunk(processes, mostInUnion) {
		numbers := make([]string, len(some))
		for i, process := range some {
			numbers[i] = "SELECT " + process.ID + " AS ID"
		}
		rows, err := conn.Query(ctx, "SELECT ID, "+condition+" FROM ("+strings.Join(numbers, " UNION ALL ")+") s WHERE ID <> CONNECTION_ID()")
		if err != nil {
			return nil, err
		}
		answers = append(answers, rows...)
	}
	return answers, nil
}
