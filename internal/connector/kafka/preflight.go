package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/kafka/debezium"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

const longestTopicName = 249

// coordinatorPatience is how long a cluster may take to make its log of transactions. It is a variable for tests.
var coordinatorPatience = 10 * time.Second

// inspector gathers the findings of preflight.
type inspector struct {
	*Sink
	client *client
	id     task.ID
	found  sink.Inspection
}

// Inspect implements sink.Sink.
func (s *Sink) Inspect(ctx context.Context, id task.ID, tables []change.Table) (sink.Inspection, error) {
	c, err := s.connect(id)
	if err != nil {
		return sink.Inspection{}, err
	}
	defer c.Close()
	in := &inspector{Sink: s, client: c, id: id}
	named := in.checkNames(tables)
	if err = in.checkBrokers(ctx); err != nil {
		return in.found, err
	}
	err = errors.Join(in.note(in.checkTransactions(ctx)), in.note(in.checkRegistry(ctx)), in.note(in.checkTopics(ctx, tables, named)))
	return in.found, err
}

// note makes a finding of an error that needs a person, and returns any other.
func (in *inspector) note(err error) error {
	if stop, ok := errors.AsType[*fault.Stop](err); ok {
		in.found.Findings.Problem(stop.Remedy, "%v", stop.Cause)
		return nil
	}
	return err
}

// checkNames returns the indexes of the tables that can have a topic.
func (in *inspector) checkNames(tables []change.Table) (named []int) {
	seen := map[string]change.Name{}
	for i, name := range in.topicsOf(tables) {
		table, folded := &tables[i], strings.ReplaceAll(name, ".", "_")
		other, collides := seen[folded]
		_, err := debezium.NewTable(&in.events, table, name)
		switch {
		case len(name) > longestTopicName:
			err = fault.Stopf("shorten the prefix, or give the table another name with the job's `rename`", "the name of topic %s is longer than Kafka's %d characters", name, longestTopicName)
		case collides:
			err = collision(table.Name, other, name, in.topicOf(other))
		default:
			seen[folded], named = table.Name, append(named, i)
		}
		done := in.found.Findings.About(table.Name)
		_ = in.note(err) // it is a Stop or nil
		done()
	}
	return named
}

// checkBrokers asks each broker at the address that it advertises, which is where records would be sent.
func (in *inspector) checkBrokers(ctx context.Context) error {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	var cluster *kmsg.MetadataResponse
	var err error
	for _, seed := range in.client.SeedBrokers() {
		if cluster, err = request.RequestWith(ctx, seed); err == nil {
			break
		}
	}
	if err != nil {
		if errors.Is(err, io.EOF) || errors.As(err, new(*kgo.ErrFirstReadEOF)) {
			err = fmt.Errorf("%w; its listener may need TLS or SASL, which the parameters ssl-mode and sasl turn on", err)
		}
		return in.explain(err, "no broker answers at %s", strings.Join(in.seeds, ", "))
	}
	const remedy = "set that broker's advertised.listeners to an address at which Baton's machines reach it"
	var unreachable []error
	for _, broker := range cluster.Brokers {
		address := net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
		answer, err := request.RequestWith(ctx, in.client.Broker(int(broker.NodeID)))
		switch {
		case fault.NeedsPerson(err):
			return err
		case err != nil:
			unreachable = append(unreachable, fmt.Errorf("Kafka's broker %d advertises the address %s, where it does not answer (if it is running, %s): %w", broker.NodeID, address, remedy, err)) //nolint:staticcheck // it starts with a name
		case answer.ClusterID != nil && cluster.ClusterID != nil && *answer.ClusterID != *cluster.ClusterID:
			return fault.Stopf(remedy, "Kafka's broker %d advertises the address %s, where another cluster answers", broker.NodeID, address)
		}
	}
	return errors.Join(unreachable...)
}

// checkTransactions takes a transactional id that no task uses, and writes nothing with it.
func (in *inspector) checkTransactions(ctx context.Context) error {
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, in.client)
	if err != nil {
		return in.explain(err, "asking for its version")
	}
	for _, needed := range []kmsg.Key{kmsg.InitProducerID, kmsg.EndTxn, kmsg.DescribeTransactions} {
		if !slices.ContainsFunc(versions.ApiKeys, func(key kmsg.ApiVersionsResponseApiKey) bool { return key.ApiKey == needed.Int16() }) {
			return fault.Stopf("use Kafka 3.0 or later", "the cluster cannot do transactions as Baton needs them: it lacks the request %s", needed.Name())
		}
	}
	waiting, cancel := context.WithTimeout(ctx, coordinatorPatience)
	defer cancel()
	err = in.client.takeID(waiting, in.ledgerTopic()+".check", anyHolder)
	if ctx.Err() == nil && (waiting.Err() != nil || errors.Is(err, kerr.CoordinatorNotAvailable)) {
		// This is no Stop, since a cluster that is starting says the same.
		return fmt.Errorf("the cluster cannot do transactions, since it has no coordinator for them: "+
			"check that its transaction.state.log.replication.factor and transaction.state.log.min.isr are no more than its number of brokers: %w", err)
	}
	return err
}

func (in *inspector) checkRegistry(ctx context.Context) error {
	if !in.usesAvro() {
		return nil
	}
	schemas := in.newRegistry()
	defer schemas.close()
	return schemas.check(ctx, in.prefix+"-value")
}

func (in *inspector) checkTopics(ctx context.Context, tables []change.Table, named []int) error {
	wanted, tableOf := []newTopic{in.newLedger()}, map[string]change.Name{}
	if in.schemaChanges {
		wanted = append(wanted, in.newLog(in.prefix))
	}
	for _, i := range named {
		wanted = append(wanted, in.newTableTopic(&tables[i]))
		tableOf[in.topicOf(tables[i].Name)] = tables[i].Name
	}
	usable, err := in.checkAccess(ctx, wanted, tableOf)
	if err != nil {
		return err
	}
	all, err := in.client.readSettings(ctx, slices.Collect(maps.Keys(usable))...)
	if err != nil {
		return err
	}
	ends, err := in.client.offsets(ctx, logEnd, slices.Collect(maps.Values(usable))...)
	if err != nil {
		return err
	}
	view := &ledgerView{client: in.client}
	if name := in.ledgerTopic(); usable[name] != nil {
		if err := errors.Join(in.note(checkLedgerSettings(name, all[name])), view.read(ctx)); err != nil {
			return err
		}
	}
	owners := view.owners()
	in.found.Held = make([]bool, len(tables))
	for _, i := range named {
		table, name := &tables[i], in.topicOf(tables[i].Name)
		done := in.found.Findings.About(table.Name)
		_ = in.note(checkOwners(view, owners[name], in.id.Job, table.Name, name)) // these are a Stop or nil
		_ = in.note(in.checkCompaction(table, name, all[name]))
		done()
		// What another job or Debezium has left in a topic would outlast the copy, unless that empties it first.
		hasRecords := slices.ContainsFunc(ends[name], func(end int64) bool { return end > 0 })
		in.found.Held[i] = hasRecords || slices.Contains(owners[name], in.id.Job)
	}
	return nil
}

// checkAccess finds the topics that the user cannot use or make, and returns those that exist and can be used.
func (in *inspector) checkAccess(ctx context.Context, wanted []newTopic, tableOf map[string]change.Name) (map[string]*topic, error) {
	topics, err := in.client.describe(ctx, namesOf(wanted)...)
	if err != nil {
		return nil, err
	}
	usable := map[string]*topic{}
	var missing []newTopic
	for _, want := range wanted {
		t := topics[want.Topic]
		switch lacking := t.lacking(); {
		case len(lacking) > 0:
			finding := in.found.Findings.Problem(in.aclRemedy(), "the user lacks the ACLs for %s on topic %s", strings.Join(lacking, ", "), t.name)
			finding.Table = tableOf[t.name]
			finding.Among("the user lacks the ACLs for "+strings.Join(lacking, ", ")+" on these topics", t.name)
		case t.exists():
			usable[t.name] = t
		default:
			missing = append(missing, want)
		}
	}
	refusals, err := in.client.requestTopics(ctx, missing, true)
	for _, want := range missing {
		done := in.found.Findings.About(tableOf[want.Topic])
		err = errors.Join(err, in.note(refusals[want.Topic]))
		done()
	}
	return usable, err
}

// lacking names the operations on the topic that a job needs and the user may not do.
func (t *topic) lacking() (names []string) {
	if t.denied {
		return []string{"Describe"}
	}
	for name, operation := range map[string]kmsg.ACLOperation{
		"Read": kmsg.ACLOperationRead, "Write": kmsg.ACLOperationWrite, "DescribeConfigs": kmsg.ACLOperationDescribeConfigs,
	} {
		if t.allowed != unknownOperations && t.allowed&(1<<operation) == 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
