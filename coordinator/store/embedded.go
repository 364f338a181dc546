package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"
)

// ErrDataDirInUse means that another coordinator has the data directory.
var ErrDataDirInUse = errors.New("the data directory is in use by another Baton process")

const lockFile = "lock"

// Embedded is an etcd server inside this process. It opens no socket.
type Embedded struct {
	Client *clientv3.Client
	server *embed.Etcd
	lock   *fileutil.LockedFile
}

// Embed starts etcd on the data in dir, which it creates if need be.
func Embed(dir string) (*Embedded, error) {
	lock, err := lockDir(dir)
	if err != nil {
		return nil, err
	}
	config := embed.NewConfig()
	config.Dir = filepath.Join(dir, "etcd")
	config.ListenPeerUrls, config.ListenClientUrls = nil, nil
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	// A lone member has nobody to wait for before it elects itself.
	config.TickMs, config.ElectionMs = 40, 200
	// Writes are durable through the log, so an idle server need not wake often to flush its index.
	config.BackendBatchInterval = time.Second
	// Nothing reads old revisions. Frequent snapshots keep the log short that a restart replays.
	config.AutoCompactionMode, config.AutoCompactionRetention = embed.CompactorModeRevision, "1000"
	config.SnapshotCount, config.SnapshotCatchUpEntries = 1000, 100
	server, err := embed.StartEtcd(config)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the store in %s: %w", dir, err), lock.Close())
	}
	select {
	case <-server.Server.ReadyNotify():
		return &Embedded{Client: v3client.New(server.Server), server: server, lock: lock}, nil
	case <-server.Server.StopNotify():
		server.Close()
		return nil, errors.Join(fmt.Errorf("the store in %s stopped as it started", dir), lock.Close())
	}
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
	_ = e.Client.Close() // it reports its own cancellation
	e.server.Close()
	return e.lock.Close()
}
