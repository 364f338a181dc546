package statement

import (
	"reflect"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
)

// FuzzRead takes any text for a logged statement. Comments between its tokens must not change what it means.
func FuzzRead(f *testing.F) {
	for sql := range effects {
		f.Add(sql, false, false, false)
	}
	f.Add(`ALTER TABLE "t" CHANGE a b enum('x\', 'y') /*M!100301 DEFAULT b'1' */ AFTER c`, true, true, true)
	f.Fuzz(func(t *testing.T, sql string, ansiQuotes, noEscapes, mysql bool) {
		mode := Mode{ANSIQuotes: ansiQuotes, NoBackslashEscapes: noEscapes, MySQL: mysql}
		end, spaced := 0, ""
		for _, token := range scan(sql, mode) {
			if token.start < end || token.end <= token.start || token.end > len(sql) {
				t.Fatalf("the token %+v is out of place after %d", token, end)
			}
			end = token.end
			spaced += "/* DROP TABLE t */ -- , ADD c int\n" + sql[token.start:token.end]
		}
		plain, commented := Read(sql, "db", mode), Read(spaced, "db", mode)
		// Only a default can tell, since a number's tokens have nothing between them.
		if !strings.Contains(strings.ToUpper(sql), "DEFAULT") && !strings.Contains(strings.ToUpper(sql), "UPDATE") && !reflect.DeepEqual(plain, commented) {
			t.Fatalf("it means %+v, and with comments %+v", plain, commented)
		}
	})
}

// FuzzNames requires any name and any label to come back from between their quotes.
func FuzzNames(f *testing.F) {
	f.Add("a`b", `it's \ , )`)
	f.Add("PRIMARY KEY", "/* -- ")
	f.Fuzz(func(t *testing.T, name, label string) {
		if name == "" {
			t.Skip("no server takes an empty name")
		}
		quoted := "`" + strings.ReplaceAll(name, "`", "``") + "`"
		enum := "enum('" + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(label) + "')"
		got := Read("ALTER TABLE "+quoted+" ADD "+quoted+" "+enum, "db", Mode{})
		table := change.Name{Schema: "db", Name: name}
		if !reflect.DeepEqual(got.Effects, []Effect{{Table: table, Kind: Edit}}) ||
			!reflect.DeepEqual(got.Columns, []ColumnChange{{New: name, Definition: &Column{Type: "enum", Arguments: []string{label}}}}) {
			t.Fatalf("got %+v", got)
		}
		if labels := Labels(enum); len(labels) != 1 || labels[0] != label {
			t.Fatalf("got the labels %q", labels)
		}
		if clause := "KEY `k` (" + quoted + ")"; Respell("KEY `k` (`old`)", func(string) string { return name }) != clause {
			t.Fatalf("an index was not respelled as %s", clause)
		}
	})
}

// FuzzReadCreate takes any text for the output of SHOW CREATE TABLE. The clauses that it gives have to be parts of that.
func FuzzReadCreate(f *testing.F) {
	f.Add("CREATE TABLE `t` (\n `id` int NOT NULL DEFAULT '1' COMMENT 'x',\n `g` int GENERATED ALWAYS AS ((`id` + 1)) STORED,\n" +
		" PRIMARY KEY (`id`),\n UNIQUE KEY `u` (`g`(3)) /*!80000 INVISIBLE */,\n" +
		" CONSTRAINT `f` FOREIGN KEY (`g`) REFERENCES `o`.`p` (`id`) ON DELETE CASCADE\n) ENGINE=InnoDB WITH SYSTEM VERSIONING")
	f.Fuzz(func(t *testing.T, sql string) {
		definition := ReadCreate(sql, "db")
		var clauses []string
		for _, column := range definition.Columns {
			clauses = append(clauses, column.Default, column.Generated)
			ReadDefault(column.Default)
		}
		for _, index := range definition.Indexes {
			clauses = append(clauses, strings.TrimSuffix(index.Clause, " */"))
		}
		for _, clause := range clauses {
			if !strings.Contains(sql, clause) {
				t.Fatalf("%q is no part of it", clause)
			}
		}
	})
}
