package pgschema

import (
	"regexp"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/schema"
)

// comparison is the wanted objects beside the sink's. It does no I/O.
type comparison struct {
	all          bool // the job carries every object
	wanted, have objects
	records      *records
	// described has the definitions of the defaults and indexes that come with a table which Baton makes.
	described map[key]string
}

// describe notes what tables are given when Baton makes them.
func (c *comparison) describe(tables []change.Table) {
	c.described = map[key]string{}
	for _, table := range tables {
		for _, index := range table.Indexes {
			c.described[partKey(kindIndex, index.Name, table.Name)] = indexDefinition(index.Unique, index.Native)
		}
		for _, column := range table.Columns {
			c.described[partKey(kindDefault, column.Name, table.Name)] = "SET " + column.Native.Default
		}
	}
}

// isBatons reports whether an object of the sink may be dropped.
func (c *comparison) isBatons(have *object) bool {
	definition, described := c.described[have.key]
	return described && definition == have.definition || c.records.has(have)
}

// gap is an object that is missing, different or extra. If it has both objects and their keys differ, the
// sink's is to give way to the wanted one.
type gap struct{ wanted, have *object }

func (g gap) subject() *object {
	if g.wanted != nil {
		return g.wanted
	}
	return g.have
}

func (g gap) state() schema.State {
	switch {
	case g.have == nil:
		return schema.Missing
	case g.wanted == nil:
		return schema.Extra
	default:
		return schema.Different
	}
}

// alias matches the name that an index gets in the sink if the source's is taken.
var alias = regexp.MustCompile(`_baton[0-9a-f]{8}_[0-9]+$`)

// gaps lists first what is extra and Baton's, in the order for dropping it, and then what is missing or different.
func (c *comparison) gaps() (gaps []gap) {
	// The sink's indexes and partitions that may be wanted ones under other names, by table.
	unmatched := map[change.Name][]*object{}
	for _, have := range c.have.list {
		if c.wanted.byKey[have.key] == nil && have.rename != nil {
			unmatched[have.home()] = append(unmatched[have.home()], have)
		}
	}
	taken := map[*object]bool{}
	for _, wanted := range c.wanted.list {
		have := c.have.byKey[wanted.key]
		if have == nil && wanted.rename != nil && wanted.omitted == "" {
			have = c.counterpart(wanted, unmatched[wanted.home()], taken)
			taken[have] = true
		}
		if !c.level(wanted, have) {
			gaps = append(gaps, gap{wanted, have})
		}
	}
	var extra []gap
	for _, have := range slices.Backward(c.have.list) {
		if c.wanted.byKey[have.key] == nil && !taken[have] && have.drop != "" && c.isBatons(have) && !c.isOnlyKey(have) {
			extra = append(extra, gap{have: have})
		}
	}
	return append(extra, gaps...)
}

// home is the table among whose indexes or partitions the object is.
func (o *object) home() change.Name {
	if o.kind == kindPartition {
		return o.tables[0]
	}
	return o.relation
}

// counterpart finds what the sink has for an index or partition under another name, or returns nil.
func (c *comparison) counterpart(wanted *object, candidates []*object, taken map[*object]bool) (found *object) {
	for _, have := range candidates {
		switch {
		case taken[have] || have.kind != wanted.kind:
		case have.definition == wanted.definition && (!c.all || have.attached || c.isBatons(have)):
			return have
		case c.all && have.isKey && wanted.isKey && c.isBatons(have):
			found = have
		}
	}
	return found
}

func (c *comparison) level(wanted, have *object) bool {
	switch {
	case have == nil:
		return !c.all && c.meetsIdentity(wanted)
	case have.key != wanted.key:
		return !c.all && (alias.MatchString(have.member) || !c.isBatons(have))
	case wanted.omitted != "" && wanted.definition == "":
		return true
	default:
		return c.records.equal(wanted, have)
	}
}

// meetsIdentity reports whether a wanted object is the default of a column that the sink has as an
// identity. That is what the stream makes of a serial.
func (c *comparison) meetsIdentity(wanted *object) bool {
	column := c.have.byKey[partKey(kindColumn, wanted.member, wanted.relation)]
	return wanted.kind == kindDefault && column != nil && column.identity
}

// isOnlyKey reports whether the stream would have no index to find rows by without this one.
func (c *comparison) isOnlyKey(index *object) bool {
	return index.isKey && !slices.ContainsFunc(c.have.list, func(other *object) bool {
		return other != index && other.kind == kindIndex && other.isKey && other.relation == index.relation
	})
}

// isUsers reports whether the user has given the sink something else under the wanted object's name, which then stays.
func (c *comparison) isUsers(g gap) bool {
	return !c.all && g.wanted != nil && g.have != nil && !c.isBatons(g.have)
}

// ways lists the ways to close a gap, best first. Drop is the statement that removes the sink's object, if that may be done.
func (c *comparison) ways(g gap, drop string) (ways []steps) {
	wanted, have := g.wanted, g.have
	switch {
	case wanted == nil:
		return []steps{inOneStep(drop)}
	case have == nil && c.meetsIdentity(wanted):
		return []steps{wanted.create.after("ALTER TABLE " + pg.Qualified(wanted.relation) + " ALTER " + pg.Ident(wanted.member) + " DROP IDENTITY IF EXISTS")}
	case have == nil:
		return slices.DeleteFunc([]steps{wanted.create, wanted.otherwise}, steps.empty)
	case have.key != wanted.key && have.definition == wanted.definition:
		return []steps{inOneStep(have.rename(wanted))}
	case have.key == wanted.key && have.definition == wanted.bareIndex && wanted.bareIndex != "":
		return []steps{inOneStep(wanted.create.last...)}
	}
	if wanted.alter != nil && (wanted.kind != kindSequence || !have.identity) {
		ways = append(ways, inOneStep(wanted.alter...))
	}
	for _, create := range []steps{wanted.create, wanted.otherwise} {
		if have.isKey {
			create = create.atOnce()
		}
		if drop != "" && !create.empty() {
			ways = append(ways, create.after(drop))
		}
	}
	return ways
}

// mayDrop reports whether the sink's object of a gap may be dropped. With `schema: all` the parts of a
// table are the source's by name, since they hold nothing that would be lost.
func (c *comparison) mayDrop(have *object) bool {
	if have == nil || have.drop == "" {
		return false
	}
	return c.isBatons(have) || c.all && have.kind != kindPartition && (have.isPart() || have.identity || have.kind == kindDomainCheck)
}

// levelRecords returns a record for each wanted object that the sink has, as it is wanted or as Baton has just made it.
func (c *comparison) levelRecords(ready func(*object) bool, made map[key]bool) (level []record) {
	for _, wanted := range c.wanted.list {
		have := c.have.byKey[wanted.key]
		if have == nil || wanted.omitted != "" || wanted.streamed || !ready(wanted) || !made[wanted.key] && !c.records.equal(wanted, have) {
			continue
		}
		next := record{Job: c.records.job, Kind: wanted.kind, Name: wanted.name, Source: digest(wanted.definition), Sink: digest(have.definition)}
		if have.isPart() {
			next.OID = have.oid
		}
		level = append(level, next)
	}
	return level
}
