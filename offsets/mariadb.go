package offsets

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const mariaDBKind = "mariadb"

// MariaDBGTID names one MariaDB transaction. Within a domain, sequence numbers rise.
type MariaDBGTID struct {
	Domain, Server uint32
	Sequence       uint64
}

func (id MariaDBGTID) String() string {
	return fmt.Sprintf("%d-%d-%d", id.Domain, id.Server, id.Sequence)
}

// MariaDBPosition is the last transaction of each replication domain. The zero value is empty.
type MariaDBPosition struct {
	last []MariaDBGTID // sorted by domain
}

// ParseMariaDBPosition reads MariaDB's notation, such as 0-1-100,7-2-5.
func ParseMariaDBPosition(text string) (MariaDBPosition, error) {
	var p MariaDBPosition
	if text == "" {
		return p, nil
	}
	for part := range strings.SplitSeq(text, ",") {
		var id MariaDBGTID
		_, err := fmt.Sscanf(part, "%d-%d-%d", &id.Domain, &id.Server, &id.Sequence)
		if _, repeated := p.find(id.Domain); err != nil || repeated || id.String() != strings.TrimSpace(part) {
			return MariaDBPosition{}, fmt.Errorf("%q is not a MariaDB GTID position", text)
		}
		p = p.With(id)
	}
	return p, nil
}

func (p MariaDBPosition) find(domain uint32) (int, bool) {
	return slices.BinarySearchFunc(p.last, domain, func(id MariaDBGTID, domain uint32) int {
		return cmp.Compare(id.Domain, domain)
	})
}

// With returns the position after one more transaction.
func (p MariaDBPosition) With(id MariaDBGTID) MariaDBPosition {
	last := slices.Clone(p.last)
	i, found := p.find(id.Domain)
	if !found {
		return MariaDBPosition{last: slices.Insert(last, i, id)}
	}
	last[i] = id
	return MariaDBPosition{last: last}
}

// Has reports whether the transaction is up to this position.
func (p MariaDBPosition) Has(id MariaDBGTID) bool {
	i, found := p.find(id.Domain)
	return found && p.last[i].Sequence >= id.Sequence
}

// Domains returns how many replication domains the position has.
func (p MariaDBPosition) Domains() int { return len(p.last) }

// Covers implements Position.
func (p MariaDBPosition) Covers(other Position) bool {
	o, ok := other.(MariaDBPosition)
	return ok && !slices.ContainsFunc(o.last, func(id MariaDBGTID) bool { return !p.Has(id) })
}

func (p MariaDBPosition) String() string {
	parts := make([]string, len(p.last))
	for i, id := range p.last {
		parts[i] = id.String()
	}
	return strings.Join(parts, ",")
}

func (MariaDBPosition) kind() string { return mariaDBKind }
