package doris

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// sizeEstimate is the property from which BUCKETS AUTO works out a number. Without it, that is always ten.
const sizeEstimate = "estimate_partition_size"

var (
	autoBuckets      = regexp.MustCompile(`(?m)^DISTRIBUTED BY .* BUCKETS AUTO$`)
	partitionClause  = regexp.MustCompile(`(?m)^(AUTO )?PARTITION BY `)
	estimateProperty = regexp.MustCompile(`(?mi)^"` + sizeEstimate + `" = "(\d+)([KMGTP]?)B?"`)
)

// volume spells a size as Doris does, rounded up.
func volume(bytes int64) string { return fmt.Sprintf("%dM", (bytes-1)>>20+1) }

// raiseEstimate takes the clauses that follow a table's columns, and lets a table that has outgrown
// its estimate have more buckets. The size of the whole says nothing about a partition's.
func raiseEstimate(clauses string, bytes int64) string {
	const withoutEstimate = 50 << 30 // the size that comes to ten buckets
	if !autoBuckets.MatchString(clauses) || partitionClause.MatchString(clauses) {
		return clauses
	}
	raised := fmt.Sprintf("%q = %q", sizeEstimate, volume(bytes))
	found := estimateProperty.FindStringSubmatch(clauses)
	if found == nil {
		if bytes <= withoutEstimate {
			return clauses
		}
		return strings.Replace(clauses, "\nPROPERTIES (\n", "\nPROPERTIES (\n"+raised+",\n", 1)
	}
	estimate, _ := strconv.ParseInt(found[1], 10, 64)
	if unit := strings.ToUpper(found[2]); unit != "" {
		estimate <<= 10 * (strings.Index("KMGTP", unit) + 1)
	}
	if bytes <= estimate {
		return clauses
	}
	return strings.Replace(clauses, found[0], raised, 1)
}
