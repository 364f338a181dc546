// Package servers runs throwaway database servers on loopback for tests, benchmarks and the demo.
//
//	func TestMain(m *testing.M) { os.Exit(servers.Main(m)) }
//
//	func TestSomething(t *testing.T) {
//		db := servers.Shared(t, servers.PostgreSQL).Database(t)
//		db.Exec(t, "CREATE TABLE t(id int PRIMARY KEY)")
//		connect(db.URL())
//	}
//
// BATON_TEST_POSTGRESQL and BATON_TEST_MYSQL choose other versions than scripts/tools' defaults.
package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Engine is a kind of server, named as scripts/tools names it.
type Engine string

// The engines.
const (
	PostgreSQL Engine = "postgresql"
	MySQL      Engine = "mysql"
	MariaDB    Engine = "mariadb"
)

// Config describes a server. By default it is fit to be a source: logical WAL, or full row events with GTIDs.
type Config struct {
	Engine   Engine
	Version  string            // empty means the default
	Settings map[string]string // server variables, spelled with underscores; they override the defaults
	Durable  bool              // sync commits to disk and keep the engine's own buffer sizes, as a benchmark must
	Primary  *Server           // PostgreSQL only: start as a standby of this server
	DataDir  string            // a folder to make for the data, such as one on a Disk
}

// flavor is what differs between engines.
type flavor interface {
	initialize(s *Server) error
	command(s *Server) *exec.Cmd
	// signals end the server in good order, and as a crash would.
	signals() (stop, crash syscall.Signal)
	adminURL(addr, database string) *url.URL
	connect(ctx context.Context, u *url.URL) (Conn, error)
	dropDatabase(ctx context.Context, admin Conn, name string) error
}

// Server is a running server with its own temporary folder.
type Server struct {
	Config
	Addr string // host:port, the same after a restart
	Bin  string // the folder of the engine's programs

	flavor  flavor
	dir     string
	port    string
	release string // as the server gives it, such as 18.1
	process *Process
}

// New starts a server that lives until t ends.
func New(t T, config Config) *Server {
	t.Helper()
	s, err := create(config)
	must(t, err)
	t.Cleanup(s.remove)
	s.noteUse(t)
	return s
}

var shared struct {
	sync.Mutex
	servers map[string]*Server // nil outside Main
}

// Main runs a package's tests and then removes the servers that they shared.
func Main(m interface{ Run() int }) int {
	shared.servers = map[string]*Server{}
	defer func() {
		for _, s := range shared.servers {
			s.remove()
		}
	}()
	return m.Run()
}

// Shared returns the package's server of that engine, started at the first call. TestMain must call Main.
// A test that stops a server or changes its settings uses New instead.
func Shared(t T, engine Engine) *Server {
	t.Helper()
	return SharedWith(t, Config{Engine: engine})
}

// SharedWith is Shared with one server for each distinct configuration.
func SharedWith(t T, config Config) *Server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.servers == nil {
		t.Fatalf("servers.Shared needs: func TestMain(m *testing.M) { os.Exit(servers.Main(m)) }")
	}
	key := fmt.Sprint(config)
	if shared.servers[key] == nil {
		s, err := create(config)
		must(t, err)
		shared.servers[key] = s
	}
	shared.servers[key].noteUse(t)
	return shared.servers[key]
}

func create(config Config) (s *Server, err error) {
	if config.Version == "" {
		config.Version = os.Getenv("BATON_TEST_" + strings.ToUpper(string(config.Engine)))
	}
	s = &Server{Config: config, flavor: mysqlFlavor{}}
	if config.Engine == PostgreSQL {
		s.flavor = postgresFlavor{}
	}
	if s.Bin, err = findTool(string(config.Engine), config.Version); err != nil {
		return nil, err
	}
	if s.port, err = reservePort(); err != nil {
		return nil, err
	}
	s.Addr = net.JoinHostPort(loopback, s.port)
	if s.dir, err = serverDir(); err != nil {
		return nil, err
	}
	if err = s.flavor.initialize(s); err == nil {
		err = s.start()
	}
	if err == nil {
		err = s.askRelease()
	}
	if err != nil {
		s.remove()
		return nil, fmt.Errorf("start %s: %w", config.Engine, err)
	}
	return s, nil
}

func (s *Server) dataDir() string { return cmp.Or(s.DataDir, filepath.Join(s.dir, "data")) }

func (s *Server) start() (err error) {
	_, crash := s.flavor.signals()
	if s.process, err = spawn(unprivileged(s.flavor.command(s), s.dir), filepath.Join(s.dir, "log"), crash); err != nil {
		return err
	}
	return s.process.awaitReady(func(ctx context.Context) error {
		conn, err := s.flavor.connect(ctx, s.flavor.adminURL(s.Addr, ""))
		if err == nil {
			conn.Close()
		}
		return err
	})
}

// Stop shuts the server down in good order.
func (s *Server) Stop(t T) {
	t.Helper()
	stop, _ := s.flavor.signals()
	s.process.Signal(stop)
	select {
	case <-s.process.Done():
	case <-time.After(time.Minute):
		t.Fatalf("%s did not shut down within a minute:\n%s", s.Engine, s.Log())
	}
}

// Crash ends the server at once, so that its next start has to recover.
func (s *Server) Crash() {
	_, crash := s.flavor.signals()
	s.process.Signal(crash)
	<-s.process.Done()
}

// Restart stops the server if it is running, and starts it with its current Settings.
func (s *Server) Restart(t T) {
	t.Helper()
	s.Stop(t)
	must(t, s.start())
}

// Pid returns the id of the server's first process, which starts any others.
func (s *Server) Pid() int { return s.process.Pid() }

// Running reports whether the server's first process is there. It may still be recovering.
func (s *Server) Running() bool { return s.process.Running() }

// Signal sends a signal to the server's first process.
func (s *Server) Signal(signal syscall.Signal) { s.process.Signal(signal) }

// Log returns what the server has logged.
func (s *Server) Log() string { return s.process.Output() }

func (s *Server) remove() {
	if s.process != nil {
		s.Crash()
	}
	_ = os.RemoveAll(s.dir) // a later run sweeps up what is left
}

// awaitReady calls probe until it succeeds or the process ends.
func (p *Process) awaitReady(probe func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	for {
		err := probe(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-p.Done():
			err = errors.New("exit status " + strconv.Itoa(p.State().ExitCode()))
		case <-ctx.Done():
		}
		return fmt.Errorf("%w\n%s", err, p.Output())
	}
}
