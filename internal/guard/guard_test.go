package guard_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/guard"
)

func TestRuntimeErrorIsQuotedWithItsPlace(t *testing.T) {
	err := guard.Call(func() error { return []error{}[len(t.Name())] })
	if !fault.NeedsPerson(err) || !strings.Contains(err.Error(), "index out of range") || !strings.Contains(err.Error(), "guard_test.go:17") {
		t.Errorf("got %v", err)
	}
}

// One goroutine that is started in any other way is enough for a bug to end every job of a reader.
func TestTasksStartGoroutinesOnlyThroughAGroup(t *testing.T) {
	files := token.NewFileSet()
	check := func(node ast.Node) bool {
		unguarded := false
		switch node := node.(type) {
		case *ast.GoStmt:
			unguarded = true
		case *ast.SelectorExpr:
			from, _ := node.X.(*ast.Ident)
			unguarded = from != nil && (from.Name == "errgroup" || from.Name == "sync" && node.Sel.Name == "WaitGroup")
		}
		if unguarded {
			t.Errorf("%s: use a guard.Group", files.Position(node.Pos()))
		}
		return true
	}
	for _, root := range []string{
		"internal/change", "internal/connector", "internal/engine", "internal/ledger", "internal/sink", "internal/source", "internal/tally",
		"internal/transform", "internal/unfit", "reader/pipeline", "streamload",
	} {
		err := filepath.WalkDir(filepath.Join("../..", root), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "sinktest") {
				return err
			}
			file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
			if err == nil {
				ast.Inspect(file, check)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}
