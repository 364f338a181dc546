package test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/test/rig"
)

func init() {
	reshapers["mysql"], reshapers["mariadb"] = newMySQLReshaper, newMySQLReshaper
	pairs = append(pairs, pair{"mysql", "mysql", mysqlWorkload}, pair{"mariadb", "postgresql", mysqlWorkload})
}

var mysqlWorkload = workload{
	setup: `
			CREATE TABLE g(g int PRIMARY KEY) WITH RECURSIVE s(g) AS (SELECT 0 UNION ALL SELECT g + 1 FROM s WHERE g < 999) SELECT g FROM s;
			CREATE TABLE items(id int PRIMARY KEY, n int, pad text);
			INSERT INTO items SELECT 2 * g + 1, 0, REPEAT('p', 900) FROM g;
			CREATE TABLE users(region varchar(1), id int, email varchar(9) UNIQUE, pad text, PRIMARY KEY(region, id));
			INSERT INTO users SELECT ELT(1 + g % 3, 'a', 'B', 'c'), g, CONCAT('e', g), REPEAT('p', 1000) FROM g WHERE g < 300;
			CREATE TABLE orders(id int PRIMARY KEY, item int, pad text, FOREIGN KEY(item) REFERENCES items(id) ON DELETE CASCADE ON UPDATE CASCADE);
			INSERT INTO orders SELECT g, IF(g < 100, 5 + 100 * (g % 20), 2 * g + 1), REPEAT('p', 200) FROM g;
			CREATE TABLE notes(id int PRIMARY KEY, about int, FOREIGN KEY(about) REFERENCES orders(id) ON DELETE SET NULL);
			INSERT INTO notes SELECT id, id FROM orders;
			CREATE TABLE bag(a int, b text);
			INSERT INTO bag SELECT g % 10, NULL FROM g WHERE g < 200;
			CREATE TABLE scratch(id int PRIMARY KEY, n int);
			CREATE TABLE journal(n int);
			DROP TABLE g;
			ANALYZE TABLE items, users, orders`,
	writers: []func(*rand.Rand) string{mysqlTransaction, mysqlJournalEntry},
}

func mysqlTransaction(r *rand.Rand) string {
	if r.IntN(60) == 0 {
		return alone("TRUNCATE scratch")
	}
	return alone(randomTransaction(r, mysqlStatement))
}

// alone keeps transactions and DDL apart, since the server ends a deadlock between them by failing one.
func alone(sql string) string {
	return "DO GET_LOCK(DATABASE(), 600); " + sql + "; DO RELEASE_LOCK(DATABASE())"
}

// newMySQLReshaper changes invisible columns, which the workload's inserts pass over.
func newMySQLReshaper(job *rig.Job) reshaper {
	tables := tablesFor(job, "items", "users", "orders", "bag", "scratch")
	extras, made := map[string][]string{}, 0
	next := func(r *rand.Rand) string {
		table := tables[r.IntN(len(tables))]
		made++
		fresh, alter := fmt.Sprint("x", made), "ALTER TABLE "+table
		if len(extras[table]) == 0 || r.IntN(4) == 0 {
			extras[table] = append(extras[table], fresh)
			return alter + " ADD " + fresh + " int INVISIBLE " + []string{"", "DEFAULT 5 FIRST", "NOT NULL DEFAULT 6", "DEFAULT (3 + 4)"}[r.IntN(4)]
		}
		at := r.IntN(len(extras[table]))
		column := extras[table][at]
		switch r.IntN(8) {
		case 0:
			extras[table] = slices.Delete(extras[table], at, at+1)
			return alter + " DROP " + column
		case 1:
			extras[table][at] = fresh
			return alter + " RENAME COLUMN " + column + " TO " + fresh
		case 2:
			return alter + " DROP " + column + "; " + alter + " ADD " + column + " int INVISIBLE DEFAULT 8"
		case 3:
			return alter + " MODIFY " + column + " bigint INVISIBLE FIRST"
		case 4:
			return alter + " MODIFY " + column + " smallint INVISIBLE"
		case 5:
			return "CREATE TABLE " + fresh + "(id int PRIMARY KEY) SELECT id, n FROM items"
		case 6:
			return "CREATE TABLE ghost LIKE scratch; INSERT INTO ghost SELECT id, n + 1 FROM scratch; " +
				"RENAME TABLE scratch TO retired, ghost TO scratch; DROP TABLE retired"
		default:
			return fmt.Sprintf("UPDATE %s SET %s = %d", table, column, made)
		}
	}
	return func(r *rand.Rand) string { return alone(next(r)) }
}

func mysqlStatement(r *rand.Rand) string {
	a, b, n := workloadKey(r), workloadKey(r), r.IntN(1000)
	switch r.IntN(13) {
	case 0:
		return fmt.Sprintf("INSERT INTO items VALUES (%d, 0, '') ON DUPLICATE KEY UPDATE pad = '%d'", a, n)
	case 1:
		return fmt.Sprintf("UPDATE items SET n = n + 1 WHERE id BETWEEN %d AND %[1]d + %d", a, n%20)
	case 2:
		return fmt.Sprintf("DELETE FROM items WHERE id = %d", a)
	case 3:
		return fmt.Sprintf("SET @taken = (SELECT COUNT(*) FROM items WHERE id = %d); UPDATE items SET id = %[1]d WHERE id = %d AND @taken = 0", a, b)
	case 4: // two rows trade keys, and their orders follow
		return fmt.Sprintf("UPDATE items SET id = -1 WHERE id = %d; UPDATE items SET id = %[1]d WHERE id = %d; UPDATE items SET id = %[2]d WHERE id = -1", a, b)
	case 5: // two rows trade a unique value
		return fmt.Sprintf("UPDATE users SET email = '-' WHERE email = 'e%d'; UPDATE users SET email = 'e%[1]d' WHERE email = 'e%d'; "+
			"UPDATE users SET email = 'e%[2]d' WHERE email = '-'", a%300, b%300)
	case 6: // the key may change only in case
		return fmt.Sprintf("UPDATE users SET region = '%c' WHERE id = %d", "aAbBcC"[n%6], a%300)
	case 7:
		return fmt.Sprintf("INSERT INTO bag VALUES (%d, NULL), (%[1]d, NULL); DELETE FROM bag WHERE a = %d LIMIT 1", a%10, n%10)
	case 8:
		return fmt.Sprintf("UPDATE bag SET a = %d, b = NULLIF('%d', '0') WHERE a = %d LIMIT 1", n%10, b%3, a%10)
	case 9, 10:
		return fmt.Sprintf("REPLACE INTO orders SELECT %d, id, '' FROM items WHERE id = %d", n, a)
	case 11:
		return fmt.Sprintf("REPLACE INTO notes SELECT %d, id FROM orders WHERE id = %d", b%1000, n)
	}
	return fmt.Sprintf("INSERT INTO scratch VALUES (%d, 0) ON DUPLICATE KEY UPDATE n = n + 1", a)
}

// mysqlJournalEntry only appends, to a table without a key, so any change that is lost or repeated stays visible.
// Some entries stay prepared while other transactions commit.
func mysqlJournalEntry(r *rand.Rand) string {
	insert, pause := fmt.Sprintf("INSERT INTO journal VALUES (%d)", r.IntN(1000)), fmt.Sprintf("DO SLEEP(%d / 1000)", r.IntN(20))
	if r.IntN(2) == 0 {
		return strings.Join([]string{"BEGIN", insert, pause, insert, "COMMIT"}, "; ")
	}
	// Jobs share a server, where XA's names are global.
	return fmt.Sprintf("XA START %[1]s; %[2]s; XA END %[1]s; XA PREPARE %[1]s; %[3]s; XA %[4]s %[1]s",
		fmt.Sprintf("'%x'", rand.Uint64()), insert, pause, []string{"COMMIT", "COMMIT", "ROLLBACK"}[r.IntN(3)])
}
