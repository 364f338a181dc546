package transform

import (
	"testing"

	"github.com/baton-cdc/baton/internal/change"
)

func TestOnlyAColumnsOwnNameMentionsIt(t *testing.T) {
	columns := []string{"ssn", "text", "lower", "btree", `o"d`, "o`d", "it's"}
	var table change.Table
	for _, name := range columns {
		table.Columns = append(table.Columns, change.Column{Name: name})
	}
	for engine, clauses := range map[change.Engine]map[string]bool{
		change.Postgres: {
			`USING btree (upper(ssn))`:                                                     true,
			`USING btree (id) INCLUDE (text)`:                                              true,
			`USING btree (id) WHERE ((ssn).area <> '\')`:                                   true,
			`UNIQUE ("o""d")`:                                                              true,
			`(('it''s'::text || "a'b") || "it's")`:                                         true,
			`USING btree (lower(ssn_hash), has_ssn, "SSN", "ssn ")`:                        false,
			`DEFAULT ('no ssn, it''s "ssn"'::text)`:                                        false,
			`USING btree (id text, ((id)::timestamp(0) with text), EXTRACT(text FROM id))`: false,
			`(ssn.mask((person).ssn) COLLATE ssn)`:                                         false,
		},
		change.MySQL: {
			"KEY `k` (`id`,`SSN`(4))":                            true,
			"KEY `it's (` (`ssn`)":                               true,
			"GENERATED ALWAYS AS (concat('\\'',`o``d`)) VIRTUAL": true,
			"DEFAULT `ssn`":                                      true,
			"KEY `ssn` (`ssn_hash`) COMMENT '`ssn`'":             false,
			"DEFAULT (lower(_utf8mb4'ssn'))":                     false,
		},
	} {
		for clause, want := range clauses {
			table.Engine = engine
			if got := len(columnsIn(&table, clause)) > 0; got != want {
				t.Errorf("%s: got %v for %s", engine, got, clause)
			}
		}
	}
}
