package kafka

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/baton-cdc/baton/internal/dbtls"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
)

const (
	saslPlain    = "plain"
	saslSCRAM256 = "scram-sha-256"
	saslSCRAM512 = "scram-sha-512"

	tlsDisabled       = "DISABLED"
	tlsRequired       = "REQUIRED"
	tlsVerifyCA       = "VERIFY_CA"
	tlsVerifyIdentity = "VERIFY_IDENTITY"

	dialTimeout = 10 * time.Second
	// patience is how long a cluster may take over an election, or over telling its brokers of a new topic.
	patience = 30 * time.Second
)

// client is a connection to the cluster for everything but transactions of its own.
type client struct {
	*kgo.Client
	*config
	admin *kadm.Client
}

func (c *config) connect(id task.ID) (*client, error) {
	options, err := c.clientOptions(id)
	if err != nil {
		return nil, err
	}
	connection, err := kgo.NewClient(options...)
	if err != nil {
		return nil, err
	}
	return &client{Client: connection, config: c, admin: kadm.NewClient(connection)}, nil
}

func (c *config) clientOptions(id task.ID) ([]kgo.Opt, error) {
	secure, err := c.tlsConfig()
	if err != nil {
		return nil, err
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(c.seeds...), kgo.ClientID(id.Session()), kgo.DisableClientMetrics(),
		kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) { return c.dial(ctx, secure, address) }),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		// The defaults would add seconds to a handoff or a change of leader.
		kgo.MetadataMinAge(50 * time.Millisecond), kgo.ConcurrentTransactionsBackoff(2 * time.Millisecond),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(10*time.Millisecond<<min(tries, 7), time.Second) }),
		kgo.RetryTimeout(dialTimeout),
	}
	switch c.sasl {
	case saslPlain:
		options = append(options, kgo.SASL(plain.Auth{User: c.user, Pass: c.password}.AsMechanism()))
	case saslSCRAM256:
		options = append(options, kgo.SASL(scram.Auth{User: c.user, Pass: c.password}.AsSha256Mechanism()))
	case saslSCRAM512:
		options = append(options, kgo.SASL(scram.Auth{User: c.user, Pass: c.password}.AsSha512Mechanism()))
	}
	return options, nil
}

// readAuthority returns nil, which stands for the system's authorities, if no file is named.
func readAuthority(parameter, file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	text, err := os.ReadFile(file)
	roots := x509.NewCertPool()
	if err == nil && !roots.AppendCertsFromPEM(text) {
		err = errors.New("it holds no certificate in PEM")
	}
	if err != nil {
		return nil, fault.Stopf("put the file at that path on every coordinator and reader", "the sink's %s cannot be read: %w", parameter, err)
	}
	return roots, nil
}

func (c *config) tlsConfig() (*tls.Config, error) {
	roots, err := readAuthority("ssl-ca", c.authority)
	if err != nil {
		return nil, err
	}
	secure := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots, InsecureSkipVerify: c.tlsMode == tlsRequired || c.tlsMode == tlsVerifyCA}
	if c.tlsMode == tlsVerifyCA {
		secure.VerifyConnection = dbtls.VerifyChain(roots)
	}
	if c.certificate != "" {
		pair, err := tls.LoadX509KeyPair(c.certificate, c.key)
		if err != nil {
			return nil, fault.Stopf("put both files, in PEM, at those paths on every coordinator and reader", "the sink's ssl-cert and ssl-key cannot be read: %w", err)
		}
		secure.Certificates = []tls.Certificate{pair}
	}
	return secure, nil
}

// dial decides on TLS for each address, since a broker on this machine may name others that are not.
func (c *config) dial(ctx context.Context, secure *tls.Config, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	host, _, _ := net.SplitHostPort(address)
	if err != nil || c.tlsMode == tlsDisabled || c.tlsMode == "" && dbtls.Loopback(host) {
		return conn, err
	}
	secure = secure.Clone()
	secure.ServerName = host
	encrypted := tls.Client(conn, secure)
	if err = encrypted.HandshakeContext(ctx); err == nil {
		return encrypted, nil
	}
	_ = conn.Close()
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return nil, fault.Stopf("name the authority of the brokers' certificates with ssl-ca=FILE, and use a name that they bear", "the broker at %s is not trusted: %w", address, err)
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.As(err, new(tls.RecordHeaderError)):
		return nil, fmt.Errorf("%s did not answer in TLS (if its listener is in plain text, add ssl-mode=%s to the URL): %w", address, tlsDisabled, err)
	}
	return nil, fmt.Errorf("TLS with %s: %w", address, err)
}

// aclRemedy lists all that a job needs.
func (c *config) aclRemedy() fault.Remedy {
	return fault.Remedyf("allow the user Create, Write, Read, Describe and DescribeConfigs on the topics that start with %s and on the topic %s, "+
		"and Write and Describe on the transactional ids that start with %[2]s", c.prefix, c.ledgerTopic())
}

// explain says what was being done, and makes a Stop of an error that no retry cures.
func (c *config) explain(err error, format string, args ...any) error {
	if err == nil || fault.NeedsPerson(err) || errors.Is(err, task.ErrFenced) {
		return err
	}
	err = fmt.Errorf("Kafka, %s: %w", fmt.Sprintf(format, args...), err) //nolint:staticcheck // it starts with a name
	refusal, _ := errors.AsType[*kerr.Error](err)
	switch refusal {
	case kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState:
		return fault.Stopf("check the user, the password and the parameter sasl in the job's `to`", "%w", err)
	case kerr.TopicAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed:
		return fault.Stopf(c.aclRemedy(), "%w", err)
	case kerr.InvalidTransactionTimeout:
		return fault.Stopf("set the parameter transaction.timeout, as in 5m, to no more than the brokers' transaction.max.timeout.ms", "%w", err)
	case kerr.InvalidReplicationFactor, kerr.InvalidPartitions, kerr.InvalidConfig, kerr.PolicyViolation, kerr.InvalidTopicException:
		return fault.Stopf("correct the parameters partitions, replication and topic.SETTING in the job's `to`, or make the topic yourself", "%w", err)
	case kerr.MessageTooLarge, kerr.RecordListTooLarge:
		return fault.Stopf(fault.Remedyf("raise the topic's %s, and %s", maxMessageBytes, fault.Resume), "%w", err)
	case kerr.InvalidRecord, kerr.InvalidTimestamp:
		return fault.Stopf(fault.Remedyf("check the topic's settings and the reader's clock, and %s", fault.Resume), "%w", err)
	}
	return err
}

// errNotYet is for what a cluster is about to make true.
var errNotYet = errors.New("the cluster has not finished")

// retry repeats an attempt for as long as the cluster says that it is in the middle of something.
func retry(ctx context.Context, attempt func() error) error {
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
		err := attempt()
		passing := errors.Is(err, errNotYet) || errors.Is(err, kerr.ConcurrentTransactions) || kerr.IsRetriable(err)
		if !passing || time.Now().After(deadline) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}
