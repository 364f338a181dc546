package servers_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/servers"
)

func TestFreezeReturnsWhenTheProcessHasStopped(t *testing.T) {
	process := servers.Spawn(t, exec.CommandContext(t.Context(), "sleep", "1000"))
	for range 200 {
		process.Freeze()
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid()))
		if err != nil || !strings.Contains(string(status), "T (stopped)") {
			t.Fatalf("the process has not stopped: %v\n%s", err, status)
		}
		process.Thaw()
	}
	process.Kill()
	process.Freeze() // must not wait for a process that has ended
}
