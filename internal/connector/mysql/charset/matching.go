package charset

import (
	"regexp"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// plainCollation matches those that, on printable ASCII, ignore nothing but perhaps case and padding.
var plainCollation = regexp.MustCompile(`^(latin1_swedish|(ascii|latin1|utf8|utf8mb3|utf8mb4)_(general|unicode|unicode_520|0900|uca1400))(_nopad)?(_a[is])?_c[is]$`)

// Matching says which texts a collation takes for equal.
func Matching(collation string) change.Matching {
	binary := strings.HasSuffix(collation, "_bin")
	return change.Matching{
		Text:           true,
		IgnoresPadding: !strings.Contains(collation, "_0900_") && !strings.Contains(collation, "_nopad_"),
		IgnoresCase:    strings.HasSuffix(collation, "_ci"),
		ASCIIOnly:      !binary,
		Unknown:        !binary && !plainCollation.MatchString(collation),
	}
}
