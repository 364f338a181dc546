package rig

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/test/servers"
)

// Options describes a cluster.
type Options struct {
	// Coordinators, if set, share an etcd cluster of three members. Otherwise there is one, with a data directory.
	Coordinators  int
	ElectionLease time.Duration // by default so long that a busy machine does not depose a leader
	Readers       int           // 1 by default
	Lease         time.Duration // by default so long that a busy machine does not look like a frozen reader
	SplitBytes    int           // the size of a split, to get many from a small table
	Env           []string      // further variables for the readers
	DataDir       string        // of the only coordinator; a temporary folder by default
	TLS           bool          // the processes call each other over mutual TLS, with the files of `baton certs`
	// Via, if set, returns the address through which processes reach addr, such as a Link's. The route has a name
	// like "reader-a to coordinators".
	Via func(route, addr string) string
}

// reach lists addresses as a flag takes them.
func (o Options) reach(route string, addrs ...string) string {
	if o.Via != nil {
		addrs = slices.Clone(addrs)
		for i, addr := range addrs {
			addrs[i] = o.Via(route, addr)
		}
	}
	return strings.Join(addrs, ",")
}

func (o Options) env() []string {
	if o.SplitBytes == 0 {
		return o.Env
	}
	return append(slices.Clone(o.Env), fmt.Sprint("BATON_SPLIT_BYTES=", o.SplitBytes))
}

// Cluster is coordinators and readers, each a process.
type Cluster struct {
	Coordinator  *Node // the first of Coordinators
	Coordinators []*Node
	Readers      []*Node
	Etcd         *servers.Etcd // nil unless Options.Coordinators is set
	DataDir      string        // empty if it is

	t     T
	conns map[*Node]*grpc.ClientConn // to the coordinators
	certs certs
}

// NewCluster returns when every reader has joined.
func NewCluster(t T, options Options) *Cluster {
	t.Helper()
	c := &Cluster{t: t}
	if options.TLS {
		c.certs = newCerts(t)
	}
	c.launchCoordinators(options)
	for i := range max(options.Readers, 1) {
		name, listen := fmt.Sprintf("reader-%c", 'a'+i), servers.FreeAddr(t)
		flags := []string{"--name", name, "--listen", listen, "--coordinator", options.reach(name+" to coordinators", strings.Split(c.Addr(), ",")...)}
		if options.Via != nil {
			flags = append(flags, "--advertise", options.Via("coordinators to "+name, listen))
		}
		reader := Launch(t, name, "cdc-reader", append(c.certs.env("node"), options.env()...), flags...)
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
	return n.dial(t, insecure.NewCredentials())
}

func (n *Node) dial(t T, transport credentials.TransportCredentials) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(n.Addr, grpc.WithTransportCredentials(transport))
	Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// AwaitReader returns when the coordinator has heard from the reader since the call, and would give it work.
func (c *Cluster) AwaitReader(reader *Node) {
	c.t.Helper()
	since := time.Now()
	Must(c.t, reader.AwaitListening(reader.Addr))
	Eventually(c.t, func() error {
		api := batonv1.NewCoordinatorServiceClient(c.conns[c.Leader()])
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
