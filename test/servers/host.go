package servers

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

const (
	loopback = "127.0.0.1"
	nobody   = 65534
)

// Root returns the top folder of the repository, which must contain the working directory.
func Root(t T) string {
	t.Helper()
	dir, err := root()
	must(t, err)
	return dir
}

var root = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("go env GOMOD: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(out))), nil
})

// Tool returns the folder of a program that scripts/tools knows, installing it if need be.
func Tool(t T, name string) string {
	t.Helper()
	dir, err := findTool(name, "")
	must(t, err)
	return dir
}

func findTool(name, version string) (string, error) {
	dir, err := root()
	if err != nil {
		return "", err
	}
	cmd := exec.Command(filepath.Join(dir, "scripts", "tools"), name, version)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("scripts/tools %s %s: %w", name, version, err)
	}
	return strings.TrimSpace(string(out)), nil
}

// FreeAddr returns a loopback address that no other user of this package gets while this process lives.
func FreeAddr(t T) string {
	t.Helper()
	port, err := reservePort()
	must(t, err)
	return net.JoinHostPort(loopback, port)
}

var reservations sync.Map

// reservePort stays below the ports of outgoing connections, one of which could take a stopped server's.
// Holding the UDP port of the same number keeps other test binaries off it.
func reservePort() (string, error) {
	var err error
	for range 100 {
		port := strconv.Itoa(12000 + rand.IntN(20000))
		addr := net.JoinHostPort(loopback, port)
		var udp net.PacketConn
		if udp, err = net.ListenPacket("udp", addr); err != nil {
			continue
		}
		reservations.Store(port, udp)
		if err = tryListening(addr); err == nil {
			return port, nil
		}
	}
	return "", fmt.Errorf("no free port: %w", err)
}

// tryListening lets no child be forked meanwhile, because that would hold the listener until it starts its program.
func tryListening(addr string) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	return listener.Close()
}

// TempDir returns a folder that is removed when t ends or, if this process is killed, by a later run.
func TempDir(t T) string {
	t.Helper()
	dir, err := tempDir()
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

const tempPrefix = "baton-throwaway-"

func tempDir() (string, error) {
	sweep()
	return os.MkdirTemp("", fmt.Sprintf("%s%d-", tempPrefix, os.Getpid()))
}

// sweep removes the folders of runs that were killed.
var sweep = sync.OnceFunc(func() {
	dirs, _ := filepath.Glob(filepath.Join(os.TempDir(), tempPrefix+"*"))
	for _, dir := range dirs {
		var pid int
		if _, err := fmt.Sscanf(filepath.Base(dir), tempPrefix+"%d-", &pid); err == nil && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			_ = os.RemoveAll(dir)
		}
	}
})

// serverDir makes a temporary folder that the server's user owns.
func serverDir() (string, error) {
	dir, err := tempDir()
	if err != nil {
		return "", err
	}
	return dir, handOver(dir)
}

// handOver gives a tree to the user that servers run as.
func handOver(dir string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, nobody, nobody)
	})
}

// unprivileged makes cmd run in dir, and as nobody if we are root, whom servers refuse.
func unprivileged(cmd *exec.Cmd, dir string) *exec.Cmd {
	cmd.Dir = dir
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + dir, "TMPDIR=" + dir, "TZ=UTC"}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

// runIn runs one of the engine's programs to its end.
func (s *Server) runIn(program string, args ...string) error {
	p, err := spawn(unprivileged(exec.Command(program, args...), s.dir), filepath.Join(s.dir, "setup.log"), syscall.SIGKILL)
	if err != nil {
		return err
	}
	if !p.State().Success() {
		return fmt.Errorf("%s: %v\n%s", program, p.State(), p.Output())
	}
	return nil
}
