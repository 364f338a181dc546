package mysqlsink

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
)

// shownTable is a table as SHOW CREATE TABLE gives it, which leaves nothing out.
type shownTable struct {
	parts      []string // columns, indexes and constraints
	options    string   // but for the counter
	definition statement.Definition
}

var nextNumberOption = regexp.MustCompile(`(\n\) ENGINE=\w+) AUTO_INCREMENT=\d+`)

// showCreate returns a text that changes only when the table's definition does.
func (s *session) showCreate(ctx context.Context, table string) (string, error) {
	row, err := s.QueryRow(ctx, "SHOW CREATE TABLE "+mysqlconn.Ident(table))
	if err != nil {
		return "", err
	}
	return withoutNextNumber(row[1]), nil
}

func withoutNextNumber(text string) string { return nextNumberOption.ReplaceAllString(text, "$1") }

func (s *session) show(ctx context.Context, table string) (shownTable, error) {
	text, err := s.showCreate(ctx, table)
	return readShown(text), err
}

func readShown(text string) shownTable {
	body, options, _ := strings.Cut(text, "\n)")
	shown := shownTable{options: options, definition: statement.ReadCreate(text, "")}
	for _, part := range strings.Split(body, "\n  ")[1:] {
		shown.parts = append(shown.parts, strings.TrimSuffix(part, ","))
	}
	return shown
}

var (
	// freeText starts the attributes that can hold any words, and that come last.
	freeText = regexp.MustCompile(` COMMENT '| CHECK \(|$`)
	// inCatalog matches the attributes that a sinkColumn already has.
	inCatalog = regexp.MustCompile(` (CHARACTER SET \w+|COLLATE \w+|NOT NULL|NULL|AUTO_INCREMENT)\b`)
)

// column returns a plan that would make one of the table's columns as it is.
func (t shownTable) column(found *sinkColumn) columnPlan {
	clauses := t.definition.Columns[found.name]
	plan := columnPlan{
		source: change.Column{Name: found.name, NotNull: found.notNull}, sqlType: found.fullType, collation: found.collation,
		defaults: withoutDefaultNull(clauses.Default), generated: clauses.Generated, counter: found.counter,
	}
	start := mysqlconn.Ident(found.name) + " " + found.fullType
	at := slices.IndexFunc(t.parts, func(part string) bool { return strings.HasPrefix(part, start) })
	if at < 0 {
		return plan
	}
	rest := t.parts[at][len(start):]
	rest = strings.Replace(rest, clauses.Generated, "", 1)
	rest = strings.Replace(rest, clauses.Default, "", 1)
	jsonCheck := " CHECK (json_valid(" + mysqlconn.Ident(found.name) + "))"
	if found.dataType == "longtext" && strings.HasSuffix(rest, jsonCheck) { // this is how MariaDB shows its json
		plan.sqlType, plan.collation, rest = "json", "", strings.TrimSuffix(rest, jsonCheck)
	}
	end := freeText.FindStringIndex(rest)[0]
	plan.attributes = strings.TrimSpace(inCatalog.ReplaceAllString(rest[:end], "") + rest[end:])
	return plan
}

// index returns the definition of one of the table's indexes, or nothing.
func (t shownTable) index(name string) string {
	for _, index := range t.definition.Indexes {
		if index.Name == name {
			return index.Clause
		}
	}
	return ""
}

// withoutDefaultNull drops what a nullable column has anyway, and what would keep it from becoming NOT NULL.
func withoutDefaultNull(defaults string) string {
	return strings.TrimSpace(strings.TrimPrefix(defaults, "DEFAULT NULL"))
}
