package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/baton-cdc/baton/internal/connector/kafka/debezium"
	"github.com/baton-cdc/baton/internal/job"
)

const (
	defaultPort = "9092"
	// defaultTransactionTimeout is the longest that brokers allow unless they are told otherwise.
	defaultTransactionTimeout = 15 * time.Minute
	// brokerDefault leaves the number of a new topic's partitions or replicas to the cluster.
	brokerDefault = -1
	// topicSetting starts the name of a parameter that is a setting of new topics.
	topicSetting = "topic."
)

// truncation is what a topic is given when its table is emptied.
type truncation string

const (
	deletesAndEvent truncation = "both"
	onlyDeletes     truncation = "deletes"
	onlyEvent       truncation = "event"
)

// config is what a URL says.
type config struct {
	seeds  []string
	prefix string

	user, password, sasl        string
	tlsMode                     string
	authority, certificate, key string // files

	encoding                  debezium.Encoding
	tombstones, schemaChanges bool
	ignoresCascades           bool
	truncation                truncation
	registry                  registryConfig

	partitions, replicas int
	topicSettings        map[string]string
	compression          string
	transactionTimeout   time.Duration
}

type registryConfig struct{ url, user, password, authority string }

// parameters hands out a URL's parameters, and notes which are known. No error quotes a value, which may be a secret.
type parameters struct {
	url.Values
	known    []string
	problems []error
}

func (p *parameters) refuse(format string, args ...any) {
	p.problems = append(p.problems, fmt.Errorf(format, args...))
}

func (p *parameters) text(name string) string {
	p.known = append(p.known, name)
	if len(p.Values[name]) > 1 || p.Has(name) && p.Get(name) == "" {
		p.refuse("the parameter %s must have one value", name)
	}
	return p.Get(name)
}

// choice returns one of the allowed words, whatever its case, or the first if the parameter is not given.
func choice[T ~string](p *parameters, name string, allowed ...T) T {
	given := p.text(name)
	at := slices.IndexFunc(allowed, func(word T) bool { return strings.EqualFold(string(word), given) })
	if at < 0 && given != "" {
		p.refuse("the parameter %s must be one of %s", name, slices.DeleteFunc(slices.Clone(allowed), func(word T) bool { return word == "" }))
	}
	return allowed[max(at, 0)]
}

func (p *parameters) count(name string) int {
	given := p.text(name)
	number, err := strconv.Atoi(given)
	if given == "" {
		return brokerDefault
	}
	if err != nil || number < 1 || number > math.MaxInt16 {
		p.refuse("the parameter %s must be a number from 1 to %d", name, math.MaxInt16)
	}
	return number
}

var (
	topicName     = regexp.MustCompile(`^[\w.-]+$`)
	parameterName = regexp.MustCompile(`^[\w.-]{1,50}$`)
)

func parseURL(location job.URL) (*config, error) {
	revealed := location.Reveal()
	p := &parameters{Values: revealed.Query()}
	c := &config{prefix: location.Database(), user: revealed.User.Username()}
	c.password, _ = revealed.User.Password()
	for host := range strings.SplitSeq(revealed.Host, ",") {
		parts := url.URL{Host: host}
		c.seeds = append(c.seeds, net.JoinHostPort(parts.Hostname(), cmp.Or(parts.Port(), defaultPort)))
	}
	const longestPrefix = 200
	if !topicName.MatchString(c.prefix) || len(c.prefix) > longestPrefix || strings.Trim(c.prefix, ".") == "" {
		p.refuse("the prefix of the topics, after the hosts, must be at most %d letters, digits, dots, hyphens and underscores", longestPrefix)
	}
	c.readSecurity(p)
	c.readEvents(p)
	c.readTopics(p)
	for _, name := range slices.Sorted(maps.Keys(p.Values)) {
		if slices.Contains(p.known, name) {
			continue
		}
		if !parameterName.MatchString(name) {
			name = "whose name has other characters than letters, digits and dots"
		}
		known := slices.DeleteFunc(slices.Clone(p.known), func(name string) bool { return strings.HasPrefix(name, topicSetting) })
		p.refuse("a Kafka URL has no parameter %s: use %s or %sSETTING", name, strings.Join(known, ", "), topicSetting)
	}
	return c, errors.Join(p.problems...)
}

func (c *config) readSecurity(p *parameters) {
	c.sasl = choice(p, "sasl", "", saslPlain, saslSCRAM256, saslSCRAM512)
	if c.sasl == "" && (c.user != "" || c.password != "") {
		p.refuse("a user needs a mechanism: add sasl=%s, sasl=%s or sasl=%s", saslSCRAM512, saslSCRAM256, saslPlain)
	}
	if c.sasl != "" && (c.user == "" || c.password == "") {
		p.refuse("the parameter sasl needs user:password@ before the hosts")
	}
	c.tlsMode = choice(p, "ssl-mode", "", tlsDisabled, tlsRequired, tlsVerifyCA, tlsVerifyIdentity)
	c.authority, c.certificate, c.key = p.text("ssl-ca"), p.text("ssl-cert"), p.text("ssl-key")
	hasFiles := c.authority != "" || c.certificate != ""
	switch {
	case (c.certificate == "") != (c.key == ""):
		p.refuse("the parameters ssl-cert and ssl-key go together")
	case hasFiles && c.tlsMode == tlsDisabled, c.authority != "" && c.tlsMode == tlsRequired:
		p.refuse("ssl-mode=%s would not use the certificates that the URL names: remove it", c.tlsMode)
	case hasFiles && c.tlsMode == "":
		c.tlsMode = tlsVerifyIdentity
	}
}

func (c *config) readEvents(p *parameters) {
	e := &c.encoding
	e.Value = choice(p, "format", debezium.JSON, debezium.Schemaless, debezium.Avro)
	e.Key = cmp.Or(choice(p, "key.format", "", debezium.JSON, debezium.Schemaless, debezium.Avro), e.Value)
	e.Decimals = choice(p, "decimal.handling.mode", debezium.Precise, debezium.Double, debezium.String)
	e.Times = choice(p, "time.precision.mode", debezium.Adaptive, debezium.AdaptiveMicro, debezium.Connect, debezium.ISOString)
	e.Binary = choice(p, "binary.handling.mode", debezium.Bytes, debezium.Base64, debezium.Base64URL, debezium.Hex)
	e.Intervals = choice(p, "interval.handling.mode", debezium.Numeric, debezium.String)
	e.UnsignedBigint = choice(p, "bigint.unsigned.handling.mode", debezium.Long, debezium.Precise)
	c.tombstones = choice(p, "tombstones.on.delete", "true", "false") == "true"
	c.schemaChanges = choice(p, "include.schema.changes", "true", "false") == "true"
	c.ignoresCascades = choice(p, "cascades", "refuse", "ignore") == "ignore"
	c.truncation = choice(p, "truncate", deletesAndEvent, onlyDeletes, onlyEvent)

	c.registry = registryConfig{
		url: p.text("schema.registry.url"), user: p.text("schema.registry.user"),
		password: p.text("schema.registry.password"), authority: p.text("schema.registry.ssl-ca"),
	}
	if c.registry == (registryConfig{}) && !c.usesAvro() {
		return
	}
	registry, err := url.Parse(c.registry.url)
	if err != nil || registry.Scheme != "http" && registry.Scheme != "https" || registry.Host == "" {
		p.refuse("Avro needs the parameter schema.registry.url, as in http://host:8081")
	} else if registry.User != nil || registry.RawQuery != "" {
		p.refuse("schema.registry.url takes no credentials or parameters: use schema.registry.user and schema.registry.password")
	}
}

func (c *config) usesAvro() bool {
	return c.encoding.Key == debezium.Avro || c.encoding.Value == debezium.Avro
}

func (c *config) readTopics(p *parameters) {
	c.partitions, c.replicas = p.count("partitions"), p.count("replication")
	c.compression = choice(p, "compression", "snappy", "lz4", "zstd", "gzip", "none")

	// A topic that forgets rows no longer holds its table.
	c.topicSettings = map[string]string{cleanupPolicy: "delete", "retention.ms": "-1", "retention.bytes": "-1"}
	if choice(p, "compact", "false", "true") == "true" {
		c.topicSettings[cleanupPolicy] = "compact"
	}
	for name := range p.Values {
		if setting, ok := strings.CutPrefix(name, topicSetting); ok && parameterName.MatchString(setting) {
			c.topicSettings[setting] = p.text(name)
		}
	}
	if compacts(c.topicSettings) && c.truncation == onlyEvent {
		p.refuse("a compacted topic takes no truncate event, since that has no key: remove truncate=%s", onlyEvent)
	}

	c.transactionTimeout = defaultTransactionTimeout
	if given := p.text("transaction.timeout"); given != "" {
		var err error
		if c.transactionTimeout, err = time.ParseDuration(given); err != nil || c.transactionTimeout < time.Second || c.transactionTimeout > 7*24*time.Hour {
			p.refuse("the parameter transaction.timeout must be from 1s to 168h")
		}
	}
}
