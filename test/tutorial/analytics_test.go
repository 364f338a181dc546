package tutorial

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestAnalyticsReplica(t *testing.T) {
	t.Parallel()
	config := servers.Config{Engine: servers.PostgreSQL}
	source, sink := servers.New(t, config), servers.New(t, config)
	text := strings.NewReplacer("localhost:5441", source.Addr, "localhost:5442", sink.Addr).Replace(readPage(t, "analytics.md"))
	newShell(t, filepath.Dir(rig.Binary(t, "baton")), source.Bin).follow(t, text)
}
