package pgsource

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
)

// searchTimeout bounds the search for a value that the server could not send, which only makes a message better.
const searchTimeout = 10 * time.Second

// largeValueBytes is the size from which a value is blamed for a row that is too long.
const largeValueBytes = 100_000_000

// explainUnsent replaces the server's error for a row that is too long to send, or that has a character
// without a counterpart in Unicode. That names neither table nor column, and may quote an excluded value.
// Logged means that the row is in the log, where no change to the table or the job gets past it.
func (s *Source) explainUnsent(ctx context.Context, id task.ID, tables []change.Table, logged bool, err error) error {
	remedy := fault.Remedyf("correct the value at the source and %s; or add the column to the job's `exclude_columns`, and apply the job again", fault.Resume)
	switch {
	case pg.IsBadCharacter(err):
		if logged {
			remedy = fault.Remedyf("correct the value at the source, then %s", fault.Resync)
		}
		where := s.findColumn(ctx, id, tables, logged, func(column change.Column) string {
			if column.Type.Kind != change.Text && column.Type.Kind != change.JSON && column.Type.Kind != change.Other {
				return ""
			}
			return "length(convert_to(" + pg.Ident(column.Name) + "::text, 'UTF8')) < 0"
		})
		return fault.Stopf(remedy, "a value in %s has bytes that stand for no character in the database's encoding", where)
	case isTooLong(err):
		if logged {
			remedy = fault.Remedyf("%s, which gets past it. The job stops whenever such a row is written, so shorten it or exclude its table", fault.Resync)
		}
		where := s.findColumn(ctx, id, tables, logged, func(column change.Column) string {
			value := pg.Ident(column.Name)
			switch column.Type.Kind {
			case change.Bytes:
				return fmt.Sprintf("octet_length(%s) > %d", value, largeValueBytes)
			case change.Text, change.JSON:
				return fmt.Sprintf("octet_length(%s::text) > %d", value, largeValueBytes)
			default:
				return ""
			}
		})
		return fault.Stopf(remedy, "a value in %s is too large: PostgreSQL sends at most 1 GB of text for a row, and a bytea takes twice its size", where)
	default:
		return err
	}
}

func isTooLong(err error) bool {
	const limitExceeded, internalError = "54000", "XX000"
	code := pg.Code(err)
	return code == limitExceeded || code == internalError && strings.Contains(err.Error(), "memory alloc request size")
}

// findColumn names the first column with a row that meets its condition, or for which that meets a bad
// character. The log has the excluded columns too, and a copy does not.
func (s *Source) findColumn(ctx context.Context, id task.ID, tables []change.Table, logged bool, condition func(change.Column) string) string {
	unknown := "one of the job's tables"
	if len(tables) == 1 {
		unknown = s.server.Side + " table " + tables[0].Name.String()
	}
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	conn, err := s.server.Connect(ctx, id.Session())
	if err != nil {
		return unknown
	}
	defer conn.Close()
	for _, table := range tables {
		for _, column := range table.Columns {
			if condition(column) == "" || column.Excluded() && !logged {
				continue
			}
			sql := "SELECT FROM " + pg.Qualified(table.Name) + " WHERE " + condition(column) + " LIMIT 1"
			found, err := conn.PgConn().ExecParams(ctx, sql, nil, nil, nil, nil).Close()
			if found.RowsAffected() > 0 || pg.IsBadCharacter(err) {
				return "column " + column.Name + " of " + s.server.Side + " table " + table.Name.String()
			}
		}
	}
	return unknown
}

// A database in SQL_ASCII holds any bytes, but a table's description is stored as JSON, which holds only UTF-8.

// illegible says what of a table's names and types is not UTF-8, or returns "".
func (c *catalog) illegible(r *relation, table *change.Table) string {
	if !utf8.ValidString(r.name().String()) {
		return "its name"
	}
	for _, column := range r.columns {
		if !utf8.ValidString(column.Name + column.Type) {
			return fmt.Sprintf("the name or type of column %+q", column.Name)
		}
		if at := table.ColumnIndex(column.Name); at >= 0 && table.Columns[at].Excluded() {
			continue
		}
		if slices.ContainsFunc(c.typesIn(column.TypeOID), func(oid uint32) bool { return !utf8.ValidString(c.types[oid].Create) }) {
			return "the definition of the type of column " + column.Name
		}
	}
	return ""
}

var quotedTokens = regexp.MustCompile(`"[^"]*"|'(?:[^']|'')*'`)

// escapeBytes respells the strings in a table's defaults, expressions and indexes that are not UTF-8.
func escapeBytes(table *change.Table) {
	for i := range table.Columns {
		native := &table.Columns[i].Native
		native.Default, native.Generated = escapeStrings(native.Default), escapeStrings(native.Generated)
	}
	for i := range table.Indexes {
		table.Indexes[i].Native = escapeStrings(table.Indexes[i].Native)
	}
}

func escapeStrings(clause string) string {
	if utf8.ValidString(clause) {
		return clause
	}
	return quotedTokens.ReplaceAllStringFunc(clause, func(token string) string {
		if token[0] != '\'' || utf8.ValidString(token) {
			return token
		}
		escaped := []byte("E")
		for _, b := range []byte(token) {
			if b == '\\' || b >= utf8.RuneSelf {
				escaped = fmt.Appendf(escaped, `\x%02x`, b)
			} else {
				escaped = append(escaped, b)
			}
		}
		return string(escaped)
	})
}
