package mysqlschema

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/schema"
	"github.com/baton-cdc/baton/internal/schema/translate"
)

// comparison holds the source's objects against the sink's.
type comparison struct {
	sink target
	catalog
	records map[key]record
	// copied has the objects that the sink gave its tables with their copy, as far as the stream knows them.
	copied map[key]string
}

// standing is how one of the source's objects is in the sink.
type standing struct {
	object
	// shown is the definition of the sink's object of that name, or nothing.
	shown string
	equal bool
	// ours means that Baton may change or make the sink's object.
	ours bool
}

// compare reads the sink. With others, it goes by the records of every job.
func (c *carrier) compare(ctx context.Context, sink target, tables []*table, others bool) (*comparison, error) {
	result := &comparison{sink: sink, copied: map[key]string{}}
	names := make([]change.Name, len(tables))
	for i, t := range tables {
		names[i] = t.place
		maps.Copy(result.copied, c.copied(&t.sink))
	}
	var err error
	if result.catalog, err = sink.read(ctx, names, true); err != nil {
		return nil, err
	}
	result.records, err = sink.records(ctx, others)
	return result, err
}

// same reports whether the sink shows an object as it would show that definition.
func (c *comparison) same(ctx context.Context, k key, definition string, candidates ...string) (bool, error) {
	shows := func(definition string) bool {
		return slices.ContainsFunc(candidates, func(shown string) bool { return c.sink.plain(k.Kind, shown) == c.sink.plain(k.Kind, definition) })
	}
	if len(candidates) == 0 || definition == "" {
		return false, nil
	}
	if shows(definition) {
		return true, nil
	}
	respelled, err := c.sink.respell(ctx, k, definition)
	return respelled != "" && shows(respelled), err
}

// isOurs reports whether an object that the sink has is as Baton left it.
func (c *comparison) isOurs(ctx context.Context, k key) (bool, error) {
	if r, recorded := c.records[k]; recorded {
		return r.Pending || r.Shown == c.objects[k], nil
	}
	if !c.tables[k.Table] {
		return false, nil
	}
	return c.same(ctx, k, c.copied[k], c.objects[k])
}

// judge finds the standing of each object whose table the sink has.
func (c *comparison) judge(ctx context.Context, wanted []object) (standings []standing, err error) {
	namesakes := c.unclaimed(wanted)
	for _, o := range wanted {
		if _, exists := c.tables[o.Table]; !exists && o.Table != (change.Name{}) {
			continue
		}
		s := standing{object: o, shown: c.objects[o.key]}
		r, recorded := c.records[o.key]
		switch {
		case s.shown == "":
			// What the user has dropped stays dropped until the source changes it.
			s.ours = !recorded || r.Pending || r.Shown == "" || r.Wanted != o.definition
			s.equal, err = c.same(ctx, o.key, o.definition, namesakes[key{Kind: o.Kind, Table: o.Table}]...)
		case recorded && r == record{Wanted: o.definition, Shown: s.shown}:
			s.equal, s.ours = true, true
		default:
			if s.equal, err = c.same(ctx, o.key, o.definition, s.shown); err == nil && !s.equal {
				s.ours, err = c.isOurs(ctx, o.key)
			}
		}
		if err != nil {
			return nil, err
		}
		standings = append(standings, s)
	}
	return standings, nil
}

// unclaimed returns, by kind and table, the user's indexes and constraints, any of which may be one of the source's under another name.
func (c *comparison) unclaimed(wanted []object) map[key][]string {
	named := keysOf(wanted)
	definitions := map[key][]string{}
	for k, shown := range c.objects {
		_, recorded := c.records[k]
		_, copied := c.copied[k]
		if !named[k] && !recorded && (!copied || !c.tables[k.Table]) && (k.Kind == kindIndex || k.Kind == kindCheck || k.Kind == kindForeignKey) {
			group := key{Kind: k.Kind, Table: k.Table}
			definitions[group] = append(definitions[group], shown)
		}
	}
	return definitions
}

func keysOf(objects []object) map[key]bool {
	keys := make(map[key]bool, len(objects))
	for _, o := range objects {
		if o.definition != "" {
			keys[o.key] = true
		}
	}
	return keys
}

// surplus lists the objects of Baton's making, or their records, that the source no longer has.
func (c *comparison) surplus(wanted []object) (keys []key) {
	named := keysOf(wanted)
	for _, k := range slices.Concat(slices.Collect(maps.Keys(c.records)), slices.Collect(maps.Keys(c.copied))) {
		if _, read := c.tables[k.Table]; !named[k] && (read || k.Table == change.Name{}) {
			keys = append(keys, k)
		}
	}
	slices.SortFunc(keys, func(a, b key) int { return b.compare(a) })
	return slices.Compact(keys)
}

// lackingIndexes lists those that tables of Baton's do without, unless the job itself keeps their columns from the sink.
func (c *comparison) lackingIndexes(wanted []object) (lacking []schema.Difference) {
	for _, o := range wanted {
		if o.Kind == kindIndex && o.definition == "" && c.tables[o.Table] && c.objects[o.key] == "" && !strings.HasPrefix(o.leftOut, translate.Withheld) {
			lacking = append(lacking, c.difference(standing{object: o}, false, o.leftOut))
		}
	}
	return lacking
}
