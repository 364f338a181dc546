package offsets

import (
	"fmt"
	"strconv"
	"strings"
)

const lsnKind = "lsn"

// LSN is a position in PostgreSQL's write-ahead log.
type LSN uint64

// ParseLSN reads PostgreSQL's notation, such as 16/B374D848.
func ParseLSN(text string) (LSN, error) {
	highText, lowText, _ := strings.Cut(text, "/")
	high, highErr := strconv.ParseUint(highText, 16, 32)
	low, lowErr := strconv.ParseUint(lowText, 16, 32)
	if highErr != nil || lowErr != nil {
		return 0, fmt.Errorf("%q is not an LSN", text)
	}
	return LSN(high<<32 | low), nil
}

func (l LSN) String() string { return fmt.Sprintf("%X/%X", uint32(l>>32), uint32(l)) }

// Covers implements Position.
func (l LSN) Covers(other Position) bool {
	o, ok := other.(LSN)
	return ok && l >= o
}

func (LSN) kind() string { return lsnKind }
