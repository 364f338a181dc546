package fault

import (
	"testing"

	"github.com/baton-cdc/baton/change"
)

func TestWithoutResync(t *testing.T) {
	for _, remedy := range []string{Recopy, RecopyTable(change.Name{Schema: "public", Name: "t"})} {
		if got := WithoutResync("restore it, or " + remedy + " | grant it"); got != "restore it, or "+StartOver+" | grant it" {
			t.Errorf("got %q", got)
		}
	}
}
