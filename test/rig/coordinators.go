package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/test/servers"
)

func (c *Cluster) launchCoordinators(options Options) {
	t := c.t
	t.Helper()
	flags := []string{"--lease", cmp.Or(options.Lease, 15*time.Second).String()}
	if options.Coordinators == 0 {
		c.DataDir = cmp.Or(options.DataDir, servers.TempDir(t))
		flags = append(flags, "--data-dir", c.DataDir)
	} else {
		c.Etcd = servers.NewEtcd(t, servers.EtcdOptions{})
		flags = append(flags, "--election-lease", cmp.Or(options.ElectionLease, 15*time.Second).String())
	}
	c.conns = map[*Node]*grpc.ClientConn{}
	for i := range max(options.Coordinators, 1) {
		name, addr := fmt.Sprint("coordinator-", i+1), servers.FreeAddr(t)
		own := []string{"--listen", addr}
		if c.Etcd != nil {
			var members []string
			for _, url := range c.Etcd.URLs() {
				members = append(members, "http://"+options.reach(name+" to etcd", strings.TrimPrefix(url, "http://")))
			}
			own = append(own, "--etcd", strings.Join(members, ","))
		}
		node := Launch(t, name, "cdc-coordinator", c.certs.env("node"), append(own, flags...)...)
		node.Addr = addr
		Must(t, node.AwaitListening(addr))
		c.Coordinators, c.conns[node] = append(c.Coordinators, node), node.dial(t, c.certs.transport(t))
	}
	c.Coordinator = c.Coordinators[0]
}

// Addr lists the coordinators, as --addr and --coordinator take them.
func (c *Cluster) Addr() string {
	var addrs []string
	for _, node := range c.Coordinators {
		addrs = append(addrs, node.Addr)
	}
	return strings.Join(addrs, ",")
}

// Leader waits for a coordinator to say that it leads. It does not ask those that are excepted.
func (c *Cluster) Leader(except ...*Node) (leader *Node) {
	c.t.Helper()
	Eventually(c.t, func() error {
		for _, leader = range c.Coordinators {
			if !slices.Contains(except, leader) && c.Role(leader) == "leader" {
				return nil
			}
		}
		return errors.New("no coordinator leads")
	})
	return leader
}

// Role returns "leader", "standby", or nothing for a coordinator that does not answer within a second.
func (c *Cluster) Role(coordinator *Node) string {
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
	defer cancel()
	conn := c.conns[coordinator]
	conn.ResetConnectBackoff()
	answer, err := grpc_health_v1.NewHealthClient(conn).Check(ctx,
		&grpc_health_v1.HealthCheckRequest{Service: batonv1.CoordinatorService_ServiceDesc.ServiceName})
	switch {
	case err != nil:
		return ""
	case answer.GetStatus() == grpc_health_v1.HealthCheckResponse_SERVING:
		return "leader"
	}
	return "standby"
}
