package rig

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/test/servers"
)

// Options describes a cluster.
type Options struct {
	Readers    int           // 1 by default
	Lease      time.Duration // by default so long that a busy machine does not look like a frozen reader
	SplitBytes int           // the size of a split, to get many from a small table
}

func (o Options) env() []string {
	if o.SplitBytes == 0 {
		return nil
	}
	return []string{fmt.Sprint("BATON_SPLIT_BYTES=", o.SplitBytes)}
}

// Cluster is a coordinator and its readers, each a process.
type Cluster struct {
	Coordinator *Node
	Readers     []*Node

	t T
}

// NewCluster returns when every reader has joined.
func NewCluster(t T, options Options) *Cluster {
	t.Helper()
	addr := servers.FreeAddr(t)
	c := &Cluster{t: t, Coordinator: Launch(t, "coordinator", "cdc-coordinator", nil,
		"--listen", addr, "--data-dir", servers.TempDir(t), "--lease", cmp.Or(options.Lease, 15*time.Second).String())}
	c.Coordinator.Addr = addr
	Must(t, c.Coordinator.AwaitListening(addr))
	for i := range max(options.Readers, 1) {
		name, listen := fmt.Sprintf("reader-%c", 'a'+i), servers.FreeAddr(t)
		reader := Launch(t, name, "cdc-reader", options.env(), "--name", name, "--listen", listen, "--coordinator", addr)
		reader.Addr = listen
		c.Readers = append(c.Readers, reader)
	}
	for _, reader := range c.Readers {
		c.AwaitReader(reader)
	}
	return c
}

// Dial opens a gRPC connection to a node, which lasts until t ends.
func (n *Node) Dial(t T) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(n.Addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// AwaitReader returns when the coordinator has heard from the reader since the call, and would give it work.
func (c *Cluster) AwaitReader(reader *Node) {
	c.t.Helper()
	since := time.Now()
	Must(c.t, reader.AwaitListening(reader.Addr))
	api := batonv1.NewCoordinatorServiceClient(c.Coordinator.Dial(c.t))
	Eventually(c.t, func() error {
		ctx, cancel := context.WithTimeout(c.t.Context(), Patience)
		defer cancel()
		list, err := api.ListReaders(ctx, &batonv1.ListReadersRequest{})
		if err == nil && !slices.ContainsFunc(list.GetReaders(), func(r *batonv1.ReaderStatus) bool {
			return r.GetName() == reader.Name && !r.GetDraining() && r.GetLastSeen().AsTime().After(since)
		}) {
			err = fmt.Errorf("%s is not among the readers: %v", reader.Name, list)
		}
		return err
	})
}

// Reader returns the reader of that name, or nil.
func (c *Cluster) Reader(name string) *Node {
	for _, reader := range c.Readers {
		if reader.Name == name {
			return reader
		}
	}
	return nil
}

// Other returns a reader that is not the given one.
func (c *Cluster) Other(reader *Node) *Node {
	return c.Readers[(slices.Index(c.Readers, reader)+1)%len(c.Readers)]
}
