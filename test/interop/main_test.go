// Package interop tests Baton against other people's programs, which are too large or slow for `make test`.
// `make test-interop` installs and runs them.
package interop

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/baton-cdc/baton/test/servers"
)

var interop = flag.Bool("interop", false, "run the tests, which need Java and other large programs")

func TestMain(m *testing.M) {
	flag.Parse()
	if !*interop {
		fmt.Println("these tests run only with -interop: use `make test-interop`")
		return
	}
	os.Exit(servers.Main(m))
}
