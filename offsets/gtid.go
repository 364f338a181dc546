package offsets

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

const gtidKind = "gtid"

// Origin is what MySQL numbers transactions within: a server, and an optional tag.
type Origin struct {
	Server uuid.UUID
	Tag    string
}

func (o Origin) compare(other Origin) int {
	return cmp.Or(bytes.Compare(o.Server[:], other.Server[:]), strings.Compare(o.Tag, other.Tag))
}

// GTID names one MySQL transaction.
type GTID struct {
	Origin Origin
	Number uint64
}

// GTIDSet is a set of MySQL transactions. The zero value is empty.
type GTIDSet struct {
	runs []run // sorted; no two overlap or touch
}

type run struct {
	origin      Origin
	first, last uint64
}

var gtidTag = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,31}$`)

// ParseGTIDSet reads MySQL's notation, such as 3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5:7:tag:1-2.
func ParseGTIDSet(text string) (GTIDSet, error) {
	if strings.TrimSpace(text) == "" {
		return GTIDSet{}, nil
	}
	var runs []run
	for part := range strings.SplitSeq(strings.ToLower(text), ",") {
		fields := strings.Split(strings.TrimSpace(part), ":")
		server, err := uuid.Parse(fields[0])
		if err != nil || len(fields) == 1 {
			return GTIDSet{}, fmt.Errorf("%q is not a GTID set", text)
		}
		origin := Origin{Server: server}
		for i, field := range fields[1:] {
			if gtidTag.MatchString(field) && i < len(fields)-2 {
				origin.Tag = field
				continue
			}
			r, ok := parseRun(origin, field)
			if !ok {
				return GTIDSet{}, fmt.Errorf("%q is not a GTID set", text)
			}
			runs = append(runs, r)
		}
	}
	return merged(runs), nil
}

func parseRun(origin Origin, text string) (run, bool) {
	firstText, lastText, isRange := strings.Cut(text, "-")
	if !isRange {
		lastText = firstText
	}
	first, firstErr := strconv.ParseUint(firstText, 10, 63)
	last, lastErr := strconv.ParseUint(lastText, 10, 63)
	return run{origin, first, last}, firstErr == nil && lastErr == nil && 0 < first && first <= last
}

// merged takes over runs, in any order.
func merged(runs []run) GTIDSet {
	slices.SortFunc(runs, func(a, b run) int { return cmp.Or(a.origin.compare(b.origin), cmp.Compare(a.first, b.first)) })
	kept := runs[:0]
	for _, r := range runs {
		if n := len(kept) - 1; n >= 0 && kept[n].origin == r.origin && r.first <= kept[n].last+1 {
			kept[n].last = max(kept[n].last, r.last)
		} else {
			kept = append(kept, r)
		}
	}
	return GTIDSet{runs: kept}
}

// With returns the set with one more transaction.
func (s GTIDSet) With(id GTID) GTIDSet {
	runs := append(make([]run, 0, len(s.runs)+1), s.runs...)
	return merged(append(runs, run{id.Origin, id.Number, id.Number}))
}

// Has reports whether the transaction is in the set.
func (s GTIDSet) Has(id GTID) bool { return s.holds(run{id.Origin, id.Number, id.Number}) }

func (s GTIDSet) holds(r run) bool {
	i, _ := slices.BinarySearchFunc(s.runs, r, func(have, want run) int {
		return cmp.Or(have.origin.compare(want.origin), cmp.Compare(have.last, want.last))
	})
	return i < len(s.runs) && s.runs[i].origin == r.origin && s.runs[i].first <= r.first
}

// Covers implements Position.
func (s GTIDSet) Covers(other Position) bool {
	o, ok := other.(GTIDSet)
	return ok && !slices.ContainsFunc(o.runs, func(r run) bool { return !s.holds(r) })
}

func (s GTIDSet) String() string {
	var text []byte
	var previous Origin
	for i, r := range s.runs {
		if i == 0 || r.origin.Server != previous.Server {
			text = append(append(text, ','), r.origin.Server.String()...)
			previous.Tag = ""
		}
		if r.origin.Tag != previous.Tag {
			text = append(append(text, ':'), r.origin.Tag...)
		}
		text = strconv.AppendUint(append(text, ':'), r.first, 10)
		if r.last > r.first {
			text = strconv.AppendUint(append(text, '-'), r.last, 10)
		}
		previous = r.origin
	}
	return strings.TrimPrefix(string(text), ",")
}

func (GTIDSet) kind() string { return gtidKind }
