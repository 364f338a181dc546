package clickhouse

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/baton-cdc/baton/internal/dbtls"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
)

// settings go with every request, so that no profile of the server's can change a result.
var settings = map[string]string{
	"default_format":          "RowBinary",
	"async_insert":            "0",
	"insert_null_as_default":  "0",
	"final":                   "0",
	"date_time_output_format": "simple",
	"use_query_cache":         "0",
	"limit":                   "0",
	"read_overflow_mode":      "throw",
	"result_overflow_mode":    "throw",
	"set_overflow_mode":       "throw",
	"join_overflow_mode":      "throw",
	"timeout_overflow_mode":   "throw",
	"max_query_size":          "16777216",
	"max_table_size_to_drop":  "0",
}

// client sends statements to one server's HTTP interface.
type client struct {
	http     *http.Client
	endpoint url.URL
	user     *url.Userinfo
	database string
	// session is the log_comment of its statements, by which a successor finds them.
	session string
}

func checkURL(location job.URL) error {
	for name := range location.Reveal().Query() {
		if !slices.Contains(dbtls.Parameters, name) {
			return fmt.Errorf("the URL has the unknown parameter %q: use only %s", name, strings.Join(dbtls.Parameters, ", "))
		}
	}
	if strings.EqualFold(location.Reveal().Query().Get("ssl-mode"), "PREFERRED") {
		return errors.New("HTTP cannot agree on TLS once it has connected: use ssl-mode=REQUIRED or ssl-mode=DISABLED")
	}
	return nil
}

func newClient(location job.URL, session string) (*client, error) {
	parsed := location.Reveal()
	mode, err := dbtls.ReadMode(parsed.Hostname(), parsed.Query(), location.String())
	if err != nil {
		return nil, err
	}
	scheme, port := "https", "8443"
	if mode.TLS == nil || mode.TLSOptional {
		scheme, port = "http", "8123"
	}
	// The server closes a connection that has been idle for a few seconds.
	transport := &http.Transport{
		TLSClientConfig: mode.TLS, DialContext: (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		MaxIdleConnsPerHost: parallelism, IdleConnTimeout: 2500 * time.Millisecond, DisableCompression: true,
	}
	return &client{
		http:     &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		endpoint: url.URL{Scheme: scheme, Host: net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), port)), Path: "/"},
		user:     parsed.User, database: location.Database(), session: session,
	}, nil
}

func (c *client) close() { c.http.CloseIdleConnections() }

// unnamed returns a client whose statements belong to no task, and so are never killed.
func (c *client) unnamed() *client {
	other := *c
	other.session = "baton"
	return &other
}

// sentTable is what a statement calls the rows that were sent with it.
const sentTable = "_baton_sent"

// sent is rows in the RowBinary format, which ClickHouse calls external data. The server has all of
// them before it starts the statement, so a client that freezes cannot keep one running.
type sent struct {
	structure string
	proto.Buffer
}

// open runs a statement and returns its result. Unless it is streamed, the server answers only when the statement has ended.
func (c *client) open(ctx context.Context, statement string, rows *sent, streamed bool) (io.ReadCloser, error) {
	parameters := maps.Clone(settings)
	parameters["database"], parameters["log_comment"] = c.database, c.session
	if !streamed {
		parameters["wait_end_of_query"] = "1"
	}
	body, contentType := net.Buffers{[]byte(statement)}, "text/plain"
	if rows != nil {
		parameters["query"], parameters[sentTable+"_structure"], parameters[sentTable+"_format"] = statement, rows.structure, "RowBinary"
		var frame bytes.Buffer
		form := multipart.NewWriter(&frame)
		_, _ = form.CreateFormFile(sentTable, sentTable) // writing to memory cannot fail
		start := frame.Len()
		_ = form.Close()
		body, contentType = net.Buffers{frame.Bytes()[:start], rows.Buf, frame.Bytes()[start:]}, form.FormDataContentType()
	}
	query := url.Values{}
	for name, value := range parameters {
		query.Set(name, value)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.endpoint.String()+"?"+query.Encode(), &body)
	if err != nil {
		return nil, err
	}
	for _, part := range body {
		request.ContentLength += int64(len(part))
	}
	request.Header.Set("Content-Type", contentType)
	if password, _ := c.user.Password(); c.user != nil {
		request.SetBasicAuth(c.user.Username(), password)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.unreachable(err)
	}
	code, _ := strconv.Atoi(response.Header.Get("X-ClickHouse-Exception-Code"))
	if response.StatusCode == http.StatusOK && code == 0 {
		return response.Body, nil
	}
	defer response.Body.Close()
	message, _ := io.ReadAll(io.LimitReader(response.Body, 2000)) // the status says enough without it
	return nil, classify(&serverError{status: response.StatusCode, code: proto.Error(code), message: strings.TrimSpace(string(message))})
}

func (c *client) unreachable(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok { // its URL may hold a whole statement
		err = request.Err
	}
	switch {
	case errors.Is(err, http.ErrSchemeMismatch):
		return fault.Stopf("give the port of its HTTPS interface, usually 8443, or add ssl-mode=DISABLED to the URL to allow plain text", "ClickHouse at %s does not speak TLS", c.endpoint.Host)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fault.Stopf("correct the URL's host or its ssl-ca, or give the server another certificate", "ClickHouse at %s: %w", c.endpoint.Host, err)
	default:
		return fmt.Errorf("reach ClickHouse at %s: %w", c.endpoint.Host, err)
	}
}

// exec runs statements in turn, up to the first that fails.
func (c *client) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := c.fetch(ctx, statement, nil); err != nil {
			return err
		}
	}
	return nil
}

func (c *client) fetch(ctx context.Context, statement string, rows *sent) ([]byte, error) {
	result, err := c.open(ctx, statement, rows, false)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	return io.ReadAll(result)
}

// query returns a small result as text. None of the expressions may be NULL.
func (c *client) query(ctx context.Context, from string, expressions ...string) (rows [][]string, err error) {
	result, err := c.fetch(ctx, "SELECT toString("+strings.Join(expressions, "), toString(")+") "+from, nil)
	if err != nil || len(result) == 0 {
		return nil, err
	}
	var values []string
	for reader := proto.NewReader(bytes.NewReader(result)); ; {
		value, err := reader.Str()
		if errors.Is(err, io.EOF) && len(values)%len(expressions) == 0 {
			return slices.Collect(slices.Chunk(values, len(expressions))), nil
		} else if err != nil {
			return nil, fmt.Errorf("read an answer of ClickHouse: %w", err)
		}
		values = append(values, value)
	}
}

var escapes = strings.NewReplacer(`\`, `\\`, "`", "\\`", `'`, `\'`, "\x00", `\0`)

func ident(name string) string   { return "`" + escapes.Replace(name) + "`" }
func literal(text string) string { return "'" + escapes.Replace(text) + "'" }

// list spells each item, and puts commas between them.
func list[T any](items []T, spell func(T) string) string {
	spelled := make([]string, len(items))
	for i, item := range items {
		spelled[i] = spell(item)
	}
	return strings.Join(spelled, ", ")
}
