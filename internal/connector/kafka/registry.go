package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/baton-cdc/baton/internal/connector/kafka/debezium"
	"github.com/baton-cdc/baton/internal/fault"
)

// registry is a schema registry with Confluent's API. It connects when it is first asked something.
type registry struct {
	registryConfig
	transport *http.Transport
	client    *sr.Client
	ids       map[[2]string]int // by subject and schema
}

func (c *config) newRegistry() *registry {
	return &registry{registryConfig: c.registry, ids: map[[2]string]int{}}
}

func (r *registry) open() error {
	if r.client != nil {
		return nil
	}
	if r.url == "" {
		return fault.Stopf("add the parameter schema.registry.url to the job's `to`", "a topic holds records in Avro, whose schemas are in a registry")
	}
	roots, err := readAuthority("schema.registry.ssl-ca", r.authority)
	if err != nil {
		return err
	}
	r.transport = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots}}
	options := []sr.ClientOpt{sr.URLs(r.url), sr.UserAgent("baton"), sr.HTTPClient(&http.Client{Transport: r.transport, Timeout: patience})}
	if r.user != "" {
		options = append(options, sr.BasicAuth(r.user, r.password))
	}
	r.client, err = sr.NewClient(options...)
	return err
}

func (r *registry) close() {
	if r.transport != nil {
		r.transport.CloseIdleConnections()
	}
}

func (r *registry) explain(err error, doing string) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("the schema registry at %s, %s: %w", r.url, doing, err)
	refusal, refused := errors.AsType[*sr.ResponseError](err)
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fault.Stopf("name the authority of its certificate with schema.registry.ssl-ca=FILE", "%w", err)
	case !refused || refusal.StatusCode >= http.StatusInternalServerError || refusal.StatusCode == http.StatusTooManyRequests || refusal.StatusCode == http.StatusRequestTimeout:
		return err
	case refusal.StatusCode == http.StatusConflict:
		remedy := fault.Remedyf("set the subject's compatibility to one that allows the table's new columns, such as NONE, and %s", fault.Resume)
		return fault.Stopf(remedy, "%w", err)
	default:
		return fault.Stopf("check schema.registry.url, schema.registry.user and schema.registry.password in the job's `to`", "%w", err)
	}
}

// check makes sure that the registry answers the user about a subject, which need not exist.
func (r *registry) check(ctx context.Context, subject string) error {
	const subjectNotFound = 40401
	if err := r.open(); err != nil {
		return err
	}
	_, err := r.client.SubjectVersions(ctx, subject)
	if refusal, refused := errors.AsType[*sr.ResponseError](err); refused && refusal.ErrorCode == subjectNotFound {
		return nil
	}
	return r.explain(err, "asking about the subject "+subject)
}

func (r *registry) registrar(ctx context.Context) debezium.Register {
	return func(subject, schema string) (int, error) {
		const anyID, anyVersion = -1, -1
		key := [2]string{subject, schema}
		if id, known := r.ids[key]; known {
			return id, nil
		}
		if err := r.open(); err != nil {
			return 0, err
		}
		id, err := r.client.RegisterSchema(ctx, subject, sr.Schema{Schema: schema}, anyID, anyVersion)
		if err == nil {
			r.ids[key] = id
		}
		return id, r.explain(err, "registering a schema for the subject "+subject)
	}
}

func (r *registry) decoder(ctx context.Context) *debezium.Decoder {
	return &debezium.Decoder{Schema: func(id int) (string, error) {
		if err := r.open(); err != nil {
			return "", err
		}
		schema, err := r.client.SchemaByID(ctx, id)
		return schema.Schema, r.explain(err, fmt.Sprint("reading schema ", id))
	}}
}
