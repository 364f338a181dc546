package test

import (
	"fmt"
	"math/rand/v2"
)

func init() {
	pairs = append(pairs, pair{"postgresql", "postgresql", postgresWorkload}, pair{"postgresql", "mysql", postgresWorkload})
}

var postgresWorkload = workload{
	setup: `
			CREATE TABLE items(id int PRIMARY KEY, n int, pad text, big text);
			ALTER TABLE items ALTER big SET STORAGE EXTERNAL;
			INSERT INTO items SELECT g, 0, repeat('p', 500), CASE WHEN g % 5 = 0 THEN repeat(md5(g::text), 70) END FROM generate_series(1, 2000, 2) g;
			CREATE TABLE users(region text, id int, email text UNIQUE, pad text, PRIMARY KEY(region, id));
			INSERT INTO users SELECT chr(97 + g % 3), g, 'e' || g, repeat('p', 1000) FROM generate_series(0, 299) g;
			CREATE TABLE bag(a int, b text);
			ALTER TABLE bag REPLICA IDENTITY FULL;
			INSERT INTO bag SELECT g % 10, NULL FROM generate_series(1, 200) g;
			CREATE TABLE scratch(id int PRIMARY KEY, n int);
			CREATE TABLE journal(n int);
			ALTER TABLE journal REPLICA IDENTITY FULL;
			ANALYZE`,
	writers: []func(*rand.Rand) string{postgresTransaction, postgresJournalEntry},
}

func postgresTransaction(r *rand.Rand) string {
	return randomTransaction(r, postgresStatement)
}

func postgresStatement(r *rand.Rand) string {
	a, b, n := workloadKey(r), workloadKey(r), r.IntN(1000)
	switch r.IntN(11) {
	case 0:
		return fmt.Sprintf("INSERT INTO items VALUES (%d, 0, '', repeat(md5('%d'), 70)) ON CONFLICT (id) DO UPDATE SET big = excluded.big", a, n)
	case 1:
		return fmt.Sprintf("UPDATE items SET n = n + 1 WHERE id BETWEEN %d AND %[1]d + %d", a, n%20)
	case 2:
		return fmt.Sprintf("DELETE FROM items WHERE id = %d", a)
	case 3, 4:
		return fmt.Sprintf("UPDATE items SET id = %d WHERE id = %d AND NOT EXISTS (SELECT FROM items WHERE id = %[1]d)", a, b)
	case 5: // two rows trade keys
		return fmt.Sprintf("UPDATE items SET id = -1 WHERE id = %d; UPDATE items SET id = %[1]d WHERE id = %d; UPDATE items SET id = %[2]d WHERE id = -1", a, b)
	case 6: // two rows trade a unique value
		return fmt.Sprintf("UPDATE users SET email = '-' WHERE email = 'e%d'; UPDATE users SET email = 'e%[1]d' WHERE email = 'e%d'; "+
			"UPDATE users SET email = 'e%[2]d' WHERE email = '-'", a%300, b%300)
	case 7:
		return fmt.Sprintf("UPDATE users SET region = chr(97 + %d) WHERE id = %d", n%3, a%300)
	case 8:
		return fmt.Sprintf("INSERT INTO bag VALUES (%d, NULL), (%[1]d, NULL); DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag WHERE a = %d)", a%10, n%10)
	case 9:
		return fmt.Sprintf("UPDATE bag SET a = %d, b = nullif('%d', '0') WHERE ctid = (SELECT max(ctid) FROM bag WHERE a = %d)", n%10, b%3, a%10)
	}
	if n%8 == 0 {
		return "TRUNCATE scratch"
	}
	return fmt.Sprintf("INSERT INTO scratch VALUES (%d, 0) ON CONFLICT (id) DO UPDATE SET n = scratch.n + 1", a)
}

// postgresJournalEntry only appends, to a table without a key, so any change that is lost or repeated stays visible.
// It stays open while other transactions commit.
func postgresJournalEntry(r *rand.Rand) string {
	return fmt.Sprintf("INSERT INTO journal VALUES (%d); SELECT pg_sleep(%d / 1000.0); INSERT INTO journal VALUES (-%[1]d)", r.IntN(1000), r.IntN(20))
}
