package pg

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A function that preflight does not check would pass `baton check`, and then stop the job.
func TestEveryFunctionThatIsCalledIsChecked(t *testing.T) {
	// The first two are only printed, for an administrator. The others are used only where they are allowed.
	exempt := []string{"pg_reload_conf", "pg_log_standby_snapshot", "pg_walfile_name", "pg_current_wal_flush_lsn"}
	read := func(dir string) (code string) {
		files, err := filepath.Glob(filepath.Join(dir, "*.go"))
		if err != nil || len(files) == 0 {
			t.Fatal("no code in", dir, err)
		}
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			if !strings.HasSuffix(file, "_test.go") {
				code += string(text)
			}
		}
		return code
	}
	for _, dir := range []string{"../pgsource", "../pgsink"} {
		code := read(".") + read(dir)
		for _, call := range regexp.MustCompile(`\b(pg_\w+)\(`).FindAllStringSubmatch(code, -1) {
			if name := call[1]; !strings.Contains(code, `"`+name+`"`) && !slices.Contains(exempt, name) {
				t.Errorf("%s calls %s, which is in no list for CheckFunctions", dir, name)
			}
		}
	}
}
