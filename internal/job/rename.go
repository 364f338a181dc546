package job

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
)

// rename is one entry of a job's rename mapping. An entry for a schema has no table in from or to,
// and one that renames a table within its schema has no schema in to.
type rename struct {
	from, to   change.Name
	key, value string // as written
}

func parseRename(key, value string) (rename, error) {
	from, err := splitLiteral(key)
	if err != nil {
		return rename{}, err
	}
	to, err := splitLiteral(value)
	if err != nil {
		return rename{}, err
	}
	entry := rename{key: key, value: value}
	switch {
	case len(from) == 1 && len(to) == 1:
		entry.from.Schema, entry.to.Schema = from[0].literal, to[0].literal
		return entry, nil
	case len(from) == 1:
		return entry, fmt.Errorf("%s names a schema, which cannot become a table: write schema.table on the left", quote(key))
	case len(to) == 2:
		entry.to.Schema = to[0].literal
	}
	entry.from, entry.to.Name = change.Name{Schema: from[0].literal, Name: from[1].literal}, to[len(to)-1].literal
	return entry, nil
}

func splitLiteral(text string) ([]namePart, error) {
	parts, err := splitName(text, "schema or schema.table", 2)
	if slices.ContainsFunc(parts, func(part namePart) bool { return part.wild }) {
		err = errors.New("a * is not allowed here: to move every table of a schema, write `schema: other`")
	}
	if err != nil {
		return nil, fmt.Errorf("name %s: %w", quote(text), err)
	}
	return parts, nil
}

func parseRenames(problems *Problems, texts map[string]string) map[change.Name]rename {
	if len(texts) > maxPatterns {
		problems.note("rename", fmt.Errorf("%d entries are more than the limit of %d", len(texts), maxPatterns))
		return nil
	}
	renames := map[change.Name]rename{}
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		entry, err := parseRename(key, texts[key])
		if other, repeated := renames[entry.from]; err == nil && repeated {
			err = fmt.Errorf("%s and %s are the same name: keep one", quote(other.key), quote(key))
		}
		problems.note("rename", err)
		renames[entry.from] = entry
	}
	return renames
}

// SinkName returns what a source table is called in the sink. Entries are not chained.
func (s *Spec) SinkName(table change.Name) change.Name {
	own, schemas := s.renames[table].to, s.renames[change.Name{Schema: table.Schema}].to
	return change.Name{Schema: cmp.Or(own.Schema, schemas.Schema, s.Names.Spell(table.Schema)), Name: cmp.Or(own.Name, s.Names.Spell(table.Name))}
}

// UnusedRenames returns the keys of the rename entries that apply to none of the tables, in order.
func (s *Spec) UnusedRenames(tables []change.Name) (keys []string) {
	unused := maps.Clone(s.renames)
	for _, table := range tables {
		delete(unused, table)
		delete(unused, change.Name{Schema: table.Schema})
	}
	for _, entry := range unused {
		keys = append(keys, entry.key)
	}
	slices.Sort(keys)
	return keys
}
