package coordinator_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton-cdc/baton/coordinator"
	"github.com/baton-cdc/baton/internal/access"
	"github.com/baton-cdc/baton/internal/task"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/test/browser"
	"github.com/baton-cdc/baton/test/servers"
)

func TestDashboardAcrossAChangeOfLeader(t *testing.T) {
	etcd, page, addr := servers.NewEtcd(t, servers.EtcdOptions{Members: 1}), browser.Open(t), servers.FreeAddr(t)
	c := newCluster(t, func(config *coordinator.Config) {
		config.DataDir, config.Etcd.Endpoints, config.ElectionLease = "", etcd.URLs(), time.Hour
		config.Web = (&cluster{T: t}).listen(addr)
	})
	c.startReader("a")
	c.apply(spec("shop"))
	stream := c.next()
	stream.streamAt(1)
	c.awaitPage("http://"+addr, http.StatusOK)
	page.Visit("http://" + addr + "/#shop")
	page.AwaitText("#summary", "Nothing needs attention")

	rival, listener := c.config, c.listen("127.0.0.1:0")
	rival.Web = nil
	stopRival := spawn(func(ctx context.Context) error { return coordinator.Serve(ctx, listener, rival) })
	defer func() { c.check(stopRival()) }()
	c.depose(etcd.Client(t))
	_, _ = c.api.Pause(c.ctx, &batonv1.PauseRequest{Job: "shop"}) // its write fails, which tells the leader
	page.AwaitText("#trouble", "standby")
	page.AwaitText("#summary", "Health unknown")

	stream.end(task.Failed, errors.New("the disk is full"))
	c.check(stopRival())
	page.AwaitText("#job .notice.bad", "the disk is full")
	page.AwaitText("#owners .row", "failed")
	page.Await(`document.title == '(1) shop · Baton' && document.querySelector('#trouble').innerText == ''`)
}

// depose gives the lead to the other coordinator, once one stands.
func (c *cluster) depose(client *clientv3.Client) {
	var candidates *clientv3.GetResponse
	c.eventually("the rival stands", func() bool {
		var err error
		candidates, err = client.Get(c.ctx, "/baton/leader/", clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))
		return err == nil && len(candidates.Kvs) == 2
	})
	c.ok(client.Delete(c.ctx, string(candidates.Kvs[0].Key)))
}

func TestDashboardAsksForATokenThatHasChanged(t *testing.T) {
	t.Parallel()
	c, page, addr, dir := &cluster{T: t}, browser.Open(t), servers.FreeAddr(t), t.TempDir()
	serve := func(token string) (stop func() error) {
		path := filepath.Join(t.TempDir(), "token")
		c.check(os.WriteFile(path, []byte(token), 0o600))
		credentials, err := access.Files{Token: path}.Load(func(string) (string, bool) { return "", false })
		c.check(err)
		listener, config := c.listen("127.0.0.1:0"), coordinator.Config{DataDir: dir, Web: c.listen(addr), Access: credentials}
		return spawn(func(ctx context.Context) error { return coordinator.Serve(ctx, listener, config) })
	}
	old, changed := strings.Repeat("a", 32), strings.Repeat("b", 32)
	stop := serve(old)
	defer func() { c.check(stop()) }()
	page.Visit("http://anyone:" + old + "@" + addr)
	page.AwaitText("#job", "No jobs yet")

	c.check(stop())
	stop = serve(changed)
	page.AwaitText("#trouble button", "Enter the token")
	page.Visit("http://anyone:" + changed + "@" + addr)
	page.AwaitText("header", "live")
}
