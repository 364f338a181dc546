package job

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/condition"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// NameCase says how the source's names are spelled in the sink.
type NameCase string

// The values of a job's names.
const (
	KeepNames  NameCase = "keep"
	LowerNames NameCase = "lower"
)

// Spell returns a name of the source as the sink has it.
func (c NameCase) Spell(name string) string {
	if c == LowerNames {
		return strings.ToLower(name)
	}
	return name
}

// Mask says what the sink gets in place of a column's values.
type Mask string

// The masks.
const (
	Hash   Mask = "hash"    // a keyed HMAC
	Redact Mask = "redact"  // one fixed value
	ToNull Mask = "to_null" // NULL
)

// ColumnOptions says what becomes of a column. Each option is empty unless the job sets it.
type ColumnOptions struct {
	Rename string
	Type   string // in the sink's SQL
	Mask   Mask
}

// ColumnRule is one entry of a job's columns.
type ColumnRule struct {
	ColumnPattern
	ColumnOptions
}

// Entry names the rule in a message, in the form that Spec.Locate finds.
func (r ColumnRule) Entry() string { return entryLabel("columns", r.text) }

// Filter is one entry of a job's where.
type Filter struct {
	Table     Pattern
	Condition string
	Parsed    *condition.Expr
}

// Entry names the filter in a message, in the form that Spec.Locate finds.
func (f Filter) Entry() string { return entryLabel("where", f.Table.text) }

func entryLabel(key, entry string) string { return key + " entry " + strconv.Quote(entry) }

// Locate adds the line of the job file to each entry that a message names. Only a job that was read
// from its file knows the lines.
func (s *Spec) Locate(message string) string {
	for label, line := range s.lines {
		message = strings.ReplaceAll(message, label, fmt.Sprintf("%s on line %d", label, line))
	}
	return message
}

// RulesOf returns the entries of columns that name a column of a source table. Those with the fewest stars come first.
func (s *Spec) RulesOf(table change.Name, column string) (rules []ColumnRule) {
	for _, rule := range s.Columns {
		if rule.Column == column && rule.Table.Matches(table) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// OptionsOf merges the entries of RulesOf. Where several set an option, the first counts.
func (s *Spec) OptionsOf(table change.Name, column string) (options ColumnOptions) {
	for _, rule := range s.RulesOf(table, column) {
		options.Rename = cmp.Or(options.Rename, rule.Rename)
		options.Type = cmp.Or(options.Type, rule.Type)
		options.Mask = cmp.Or(options.Mask, rule.Mask)
	}
	return options
}

// FiltersOf returns the entries of where that select a source table. A row must meet all of them.
func (s *Spec) FiltersOf(table change.Name) (filters []Filter) {
	for _, filter := range s.Where {
		if filter.Table.Matches(table) {
			filters = append(filters, filter)
		}
	}
	return filters
}

// Secret is a value that is guarded like a password. It prints as stars, with any verb.
type Secret struct {
	value *string // a pointer, so that fmt shows an address where it cannot call Format
}

// Reveal returns the value, for use and for storing. It is empty if there is none.
func (s Secret) Reveal() string {
	if s.value == nil {
		return ""
	}
	return *s.value
}

// Format implements fmt.Formatter.
func (Secret) Format(to fmt.State, _ rune) { _, _ = fmt.Fprint(to, "***") }

func parseMaskKey(text string, rules []ColumnRule) (Secret, error) {
	switch hashed := slices.IndexFunc(rules, func(rule ColumnRule) bool { return rule.Mask == Hash }); {
	case text == "" && hashed >= 0:
		return Secret{}, fmt.Errorf("missing: %s hashes its values with a secret key, so add `mask_key: ${MASK_KEY}` and set that variable", rules[hashed].Entry())
	case text == "":
		return Secret{}, nil
	case len(text) > maxMaskKeyBytes || !utf8.ValidString(text):
		return Secret{}, fmt.Errorf("the key must be text of at most %d bytes, such as `openssl rand -hex 32` prints", maxMaskKeyBytes)
	}
	return Secret{value: &text}, nil
}

// typeName admits words with at most one list of numbers, so that no other SQL can travel as a type.
var typeName = regexp.MustCompile(`^[A-Za-z]\w*( [A-Za-z]\w*)*( ?\(\d{1,8}(, ?\d{1,4})?\))?( [A-Za-z]\w*)*$`)

func parseColumnRule(key string, options *batonv1.ColumnOptions) (ColumnRule, error) {
	pattern, err := parseColumnPattern(key)
	if err != nil {
		return ColumnRule{}, err
	}
	rule := ColumnRule{ColumnPattern: pattern, ColumnOptions: ColumnOptions{Rename: options.GetRename(), Type: options.GetType()}}
	if options.GetMask() != "" {
		rule.Mask, err = parseChoice(options.GetMask(), Hash, Redact, ToNull)
	}
	switch {
	case err != nil:
		err = fmt.Errorf("mask: %w", err)
	case rule.ColumnOptions == ColumnOptions{}:
		err = errors.New("give it a rename, a type or a mask, as in `{mask: hash}`")
	case len(rule.Rename) > maxNameBytes || strings.Contains(rule.Rename, "\x00"):
		err = fmt.Errorf("rename: a column's name has at most %d bytes, and no NUL", maxNameBytes)
	case rule.Type != "" && (len(rule.Type) > maxNameBytes || !typeName.MatchString(rule.Type)):
		err = fmt.Errorf("type: %s is not the name of a type: write one such as boolean, or 'numeric(12,2)' in quotes", quote(rule.Type))
	}
	if err != nil {
		return rule, fmt.Errorf("column %s: %w", quote(key), err)
	}
	return rule, nil
}

func parseColumnRules(problems *Problems, wire map[string]*batonv1.ColumnOptions) []ColumnRule {
	keys := slices.Sorted(maps.Keys(wire))
	rules := parsePatterns(problems, "columns", keys, func(key string) (ColumnRule, error) { return parseColumnRule(key, wire[key]) })
	slices.SortStableFunc(rules, func(a, b ColumnRule) int { return cmp.Compare(a.Table.breadth(), b.Table.breadth()) })
	return rules
}

func parseFilter(key, text string) (Filter, error) {
	table, err := ParsePattern(key)
	switch {
	case err != nil:
	case strings.TrimSpace(text) == "":
		err = fmt.Errorf("%s needs a condition, as in `%s`", quote(key), filterExample)
	case len(text) > maxConditionBytes:
		err = fmt.Errorf("the condition for %s is longer than the limit of %d KiB", quote(key), maxConditionBytes>>10)
	}
	return Filter{Table: table, Condition: text}, err
}

const filterExample = `public.orders: "region = 'eu'"`

func parseFilters(problems *Problems, wire map[string]string, from URL) []Filter {
	return parsePatterns(problems, "where", slices.Sorted(maps.Keys(wire)), func(key string) (Filter, error) {
		filter, err := parseFilter(key, wire[key])
		if err != nil || from == (URL{}) {
			return filter, err
		}
		if filter.Parsed, err = condition.Parse(from.Engine(), filter.Condition); err != nil {
			return filter, fmt.Errorf("%s: %w", filter.Entry(), err)
		}
		return filter, nil
	})
}

// addShape writes the keys that shape rows into the job's form on the wire.
func (s *Spec) addShape(wire *batonv1.JobSpec) {
	wire.Names, wire.MaskKey = unlessDefault(s.Names, KeepNames), s.MaskKey.Reveal()
	wire.Columns, wire.Where = map[string]*batonv1.ColumnOptions{}, map[string]string{}
	for _, rule := range s.Columns {
		wire.Columns[rule.text] = &batonv1.ColumnOptions{Rename: rule.Rename, Type: rule.Type, Mask: string(rule.Mask)}
	}
	for _, filter := range s.Where {
		wire.Where[filter.Table.text] = filter.Condition
	}
}
