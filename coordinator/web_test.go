package coordinator_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-cdc/baton/coordinator"
	"github.com/baton-cdc/baton/internal/access"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/web"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/reader"
	"github.com/baton-cdc/baton/test/browser"
	"github.com/baton-cdc/baton/test/servers"
)

func newWebCluster(t *testing.T) (c *cluster, url string) {
	listener, err := web.Listen("127.0.0.1:0", access.Credentials{})
	if err != nil {
		t.Fatal(err)
	}
	return newCluster(t, func(config *coordinator.Config) { config.Web = listener }), web.URL(listener, access.Credentials{})
}

func (c *cluster) startWebReader(name string) (url string) {
	listener, config := c.listen("127.0.0.1:0"), c.readerConfig(name)
	config.Web = c.listen("127.0.0.1:0")
	stop := spawn(func(ctx context.Context) error { return reader.Serve(ctx, listener, config) })
	c.Cleanup(func() { c.check(stop()) })
	return web.URL(config.Web, config.Access)
}

func (c *cluster) fetch(url string, edits ...func(*http.Request)) (code int, body string) {
	c.Helper()
	request, err := http.NewRequestWithContext(c.ctx, http.MethodGet, url, nil)
	c.check(err)
	request.Close = true
	for _, edit := range edits {
		edit(request)
	}
	response, err := http.DefaultClient.Do(request)
	c.check(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	c.check(err)
	if strings.Contains(string(text), "secret") {
		c.Fatalf("%s shows a password:\n%s", url, text)
	}
	return response.StatusCode, string(text)
}

func (c *cluster) awaitPage(url string, wantCode int, texts ...string) (body string) {
	c.Helper()
	c.eventually(url+" has "+strings.Join(texts, ", "), func() bool {
		var code int
		code, body = c.fetch(url)
		return code == wantCode && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(body, text) })
	})
	return body
}

func TestMetricsFollowAJobAndCoverTheAlerts(t *testing.T) {
	c, url := newWebCluster(t)
	readerURL := c.startWebReader("a")
	c.apply(spec("shop"))
	c.next().report(task.Progress{
		Phase: task.Streaming, Advanced: true, Rows: 7, Lag: 1500 * time.Millisecond, LagBytes: 20, RetainedBytes: 30,
		Tables: []task.TableNote{{Table: orders, State: task.TableProblem}},
	})
	served := c.awaitPage(url+"metrics", http.StatusOK,
		`baton_job_state{job_name="shop",state="streaming"} 1`, `baton_job_state{job_name="shop",state="failed"} 0`,
		`baton_job_lag_seconds{job_name="shop"} 1.5`, `baton_job_lag_bytes{job_name="shop"} 20`, `baton_job_retained_bytes{job_name="shop"} 30`,
		`baton_job_applied_changes_total{job_name="shop"} 7`, `baton_job_tables{job_name="shop",state="problem"} 1`, `baton_readers{state="active"} 1`,
	) + c.awaitPage(readerURL+"metrics", http.StatusOK, `baton_reader_tasks{kind="stream"} 1`, `baton_reader_tasks{kind="split"} 0`, "baton_reader_leased 1")

	rules, err := os.ReadFile("../deploy/alerts.yaml")
	c.check(err)
	selectors := regexp.MustCompile(`(baton_\w+)(?:\{state=~?"(.*?)"\})?`).FindAllStringSubmatch(string(rules), -1)
	for _, selector := range selectors {
		for state := range strings.SplitSeq(selector[2], "|") {
			if !regexp.MustCompile(`(?m)^` + selector[1] + `[{ ].*` + state).MatchString(served) {
				t.Errorf("the alerts use %s %s, which nothing serves", selector[1], state)
			}
		}
	}
	if len(selectors) < strings.Count(string(rules), "- alert:") {
		t.Errorf("only %d metrics were found in the alerts", len(selectors))
	}

	c.pair.with(func() { c.pair.backlog = source.Backlog{LagBytes: 40, RetainedBytes: 50} })
	c.ok(c.api.Pause(c.ctx, &batonv1.PauseRequest{Job: "shop"}))
	c.awaitPage(url+"metrics", http.StatusOK, `baton_job_retained_bytes{job_name="shop"} 50`, `baton_job_state{job_name="shop",state="paused"} 1`)
	c.ok(c.api.Drop(c.ctx, &batonv1.DropRequest{Job: "shop"}))
	if _, body := c.fetch(url + "metrics"); strings.Contains(body, "shop") {
		t.Errorf("a dropped job left series behind:\n%s", body)
	}
}

func TestAlertsFire(t *testing.T) {
	t.Parallel()
	promtool := filepath.Join(servers.Tool(t, "promtool"), "promtool")
	for _, args := range [][]string{{"check", "rules", "../deploy/alerts.yaml"}, {"test", "rules", "../deploy/alerts_test.yaml"}} {
		if output, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, output)
		}
	}
}

func TestReadinessFollowsTheLease(t *testing.T) {
	c, url := newWebCluster(t)
	c.awaitPage(url+"healthz", http.StatusOK, "ok")
	c.awaitPage(url+"readyz", http.StatusOK, "ok")
	c.check(c.stop())
	readerURL := c.startWebReader("a")
	c.awaitPage(readerURL+"healthz", http.StatusOK, "ok")
	c.awaitPage(readerURL+"readyz", http.StatusServiceUnavailable, "no lease")
	c.config.Web = nil
	c.startCoordinator()
	c.awaitPage(readerURL+"readyz", http.StatusOK, "ok")
	c.ok(c.api.Drain(c.ctx, &batonv1.DrainRequest{Reader: "a"}))
	c.awaitPage(readerURL+"readyz", http.StatusServiceUnavailable, "drained")
}

func TestTheWebPortOnlyReadsAndOnlyUnderItsOwnName(t *testing.T) {
	c, url := newWebCluster(t)
	c.apply(spec("shop"))
	for _, path := range []string{"", "api/overview", "api/jobs/shop", "api/jobs/shop/owners", "metrics"} {
		named, _ := c.fetch(url+path, func(r *http.Request) { r.Host = "localhost:1" })
		posted, _ := c.fetch(url+path, func(r *http.Request) { r.Method = http.MethodPost })
		misnamed, _ := c.fetch(url+path, func(r *http.Request) { r.Host = "other.example" })
		if named != http.StatusOK || posted != http.StatusMethodNotAllowed || misnamed != http.StatusMisdirectedRequest {
			t.Errorf("/%s: got %d as localhost, %d for a POST, %d under another name", path, named, posted, misnamed)
		}
	}
	c.awaitPage(url+"api/jobs/typo", http.StatusNotFound, "no job named")
}

func TestDashboard(t *testing.T) {
	c, url := newWebCluster(t)
	page := browser.Open(t)
	page.Visit(url)
	page.AwaitText("#job", "No jobs yet")

	markup := "<b id=injected>" + strings.Repeat("wide", 40) + "</b>"
	c.apply(spec("shop"))
	c.startReader(markup)
	c.next().end(task.Interrupted, errors.New("reset "+markup))
	c.next()
	c.startReader("b")
	c.ok(c.api.Reschedule(c.ctx, &batonv1.RescheduleRequest{Job: "shop", To: "b"}))
	stream := c.next()
	stream.report(task.Progress{
		Phase: task.Streaming, Advanced: true, Position: offsets.LSN(1), Lag: 42 * time.Second, RetainedBytes: 3 << 20,
		Tables: []task.TableNote{{Table: change.Name{Schema: "s", Name: markup}, State: task.TableProblem, Reason: markup}},
	})
	inBackground(func() error {
		return stream.Host.RunSplits(stream.ctx, task.CopyOrder{
			Splits: 1, EstimatedRows: 200, Tables: []task.TableCopy{{Table: markup, Splits: 1, EstimatedRows: 200}},
			Pending: []task.SplitRef{{Unit: 1, Path: []string{"copy", markup, "1"}}},
		})
	})
	c.next().report(task.Progress{Phase: task.Copying, Rows: 50})
	c.apply(spec("zoo"))
	for _, want := range [][2]string{
		{".title", "streaming"}, {".tiles", "42 s"}, {".tiles", "3 MiB"}, {".notice.quiet", "reset " + markup}, {"#notes", "s." + markup},
		{"#copy .row:last-child", markup}, {"#copy .row:last-child", "25%"}, {"#readers", markup}, {"#jobs", "1 table not replicated"},
		{"#owners .row:nth-child(2)", "the job was rescheduled"}, {"#owners .row:nth-child(3)", "interrupted"}, {"#chart-lag .heading", "42 s"},
	} {
		page.AwaitText(want[0], want[1])
	}
	page.Await(`document.querySelectorAll('.lane').length == 2`)
	page.Await(`document.querySelector('#chart-lag polyline').getAttribute('points').endsWith('100.00,16.00')`) // 42 of 50 seconds
	for _, width := range []int{1440, 900, 360} {
		page.Resize(width, 800)
		if got := page.Eval(`document.documentElement.scrollWidth <= innerWidth && !document.getElementById('injected')`); got != "true" {
			t.Errorf("at %d pixels the page is too wide, or a name became markup: %s", width, got)
		}
	}
	page.AwaitText("#jobs", "zoo")
	page.Eval(`document.querySelector('a[href="#zoo"]').click()`)
	page.AwaitText("h1", "zoo")

	outside := slices.DeleteFunc(page.Requests, func(request string) bool { return strings.HasPrefix(request, url) })
	if len(page.Errors)+len(outside) > 0 {
		t.Errorf("errors: %q\nrequests to other places: %q", page.Errors, outside)
	}
	if got := page.Eval(`document.body.innerHTML = '<p>'`); !strings.Contains(got, "TrustedHTML") {
		t.Errorf("the content policy lets text become markup: %s", got)
	}
	c.check(c.stop())
	page.AwaitText("header", "no answer")
	c.config.Web = nil
	c.startCoordinator() // for the readers' goodbyes
}
