package store

import (
	"context"
	"errors"
	"expvar"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/uuid"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// ErrDataDirInUse means that another coordinator has the data directory.
var ErrDataDirInUse = errors.New("the data directory is in use by another Baton process")

const (
	lockFile = "lock"
	etcdDir  = "etcd"
	specsDir = "specs" // inside etcdDir, so that the two are only ever moved together
)

// Embedded is an etcd server inside this process. It opens no socket.
type Embedded struct {
	*server
	lock *fileutil.LockedFile
}

type server struct {
	Client *clientv3.Client
	Store  *Store
	etcd   *embed.Etcd
}

// Embed starts etcd on the data in dir, which it creates if need be.
func Embed(dir string) (*Embedded, error) {
	lock, err := lockDir(dir)
	if err != nil {
		return nil, explainDisk(err)
	}
	running, err := openDir(context.Background(), dir)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the store in %s: %w", dir, explainDisk(err)), lock.Close())
	}
	return &Embedded{server: running, lock: lock}, nil
}

func openDir(ctx context.Context, dir string) (*server, error) {
	if err := upgrade(ctx, dir); err != nil {
		return nil, err
	}
	s, err := startWithSpecs(filepath.Join(dir, etcdDir))
	if err != nil {
		return nil, err
	}
	if err := s.reclaim(ctx); err != nil {
		slog.Warn("could not shrink the store", "error", err)
	}
	if err := s.liftQuotaAlarm(ctx); err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

// startWithSpecs makes the folder for specs before etcd makes its own, so that upgrade never takes a new store for an old one.
func startWithSpecs(dir string) (*server, error) {
	specs := filepath.Join(dir, specsDir)
	if err := os.MkdirAll(specs, fileutil.PrivateDirMode); err != nil {
		return nil, err
	}
	if err := syncDir(dir); err != nil {
		return nil, err
	}
	s, err := startServer(dir)
	if err != nil {
		return nil, err
	}
	s.Store = &Store{kv: s.Client, specs: &specFiles{dir: specs, current: map[uuid.UUID]specFile{}}}
	return s, nil
}

func startServer(dir string) (*server, error) {
	config := embed.NewConfig()
	config.Dir = dir
	config.ListenPeerUrls, config.ListenClientUrls = nil, nil
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(newLogger(dir))
	// Writes are durable through the log, so an idle server need not wake often to flush its index.
	config.BackendBatchInterval = time.Second
	// Nothing reads old revisions. Frequent snapshots keep the log short that a restart replays.
	config.AutoCompactionMode, config.AutoCompactionRetention = embed.CompactorModeRevision, "1000"
	config.SnapshotCount, config.SnapshotCatchUpEntries = 1000, 100
	// The disk is the only limit. At a quota etcd would refuse even the write that begins to drop a job.
	config.QuotaBackendBytes = -1
	starting.Lock()
	defer starting.Unlock()
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return nil, err
	}
	if !electNow(etcd.Server) {
		etcd.Close()
		return nil, errors.New("it stopped as it started")
	}
	client := v3client.New(etcd.Server)
	client.KV = retryingKV{client.KV}
	return &server{Client: client, etcd: etcd}, nil
}

// electNow spares a lone member its election timeout, and reports whether it became ready. It sends what a leader
// sends to its successor. Raft ignores that once it leads.
func electNow(member *etcdserver.EtcdServer) bool {
	for {
		if raftHasReplayed() {
			campaign := &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), To: new(uint64(member.MemberID()))}
			_ = member.Process(context.Background(), campaign) // at worst the timeout does it
		}
		select {
		case <-member.ReadyNotify():
			return true
		case <-member.StopNotify():
			return false
		case <-time.After(time.Millisecond):
		}
	}
}

// starting lets one server start at a time, since etcd shows the raft status of only the latest.
var starting sync.Mutex

// raftHasReplayed reports whether raft itself knows that its log is applied. Before that an election reads the log,
// and panics if etcd has trimmed it meanwhile.
func raftHasReplayed() bool {
	read, published := expvar.Get("raft.status").(expvar.Func)
	if !published {
		return false
	}
	status, running := read().(raft.Status)
	return running && status.Applied == status.GetCommit()
}

func (s *server) stop() {
	_ = s.Client.Close() // it reports its own cancellation
	s.etcd.Close()
}

// Exists reports whether Embed has been called on dir.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, lockFile))
	return !errors.Is(err, os.ErrNotExist)
}

// lockDir takes a lock of its own, because etcd would wait for ever on the one that it uses.
func lockDir(dir string) (*fileutil.LockedFile, error) {
	if dir == "" {
		return nil, errors.New("no data directory was given: set --data-dir")
	}
	if err := makePrivate(dir); err != nil {
		return nil, err
	}
	lock, err := fileutil.TryLockFile(filepath.Join(dir, lockFile), os.O_WRONLY|os.O_CREATE, fileutil.PrivateFileMode)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, fmt.Errorf("%s: %w; stop it, or choose another --data-dir", dir, ErrDataDirInUse)
	}
	if err != nil {
		return nil, fmt.Errorf("lock the data directory: %w", err)
	}
	return lock, nil
}

// Close stops the server and frees the directory.
func (e *Embedded) Close() error {
	e.stop()
	return e.lock.Close()
}
