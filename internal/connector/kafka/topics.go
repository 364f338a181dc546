package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/baton-cdc/baton/internal/change"
)

const (
	cleanupPolicy   = "cleanup.policy"
	maxMessageBytes = "max.message.bytes"
	// clientsLargestBatch fits in the largest request that brokers take unless they are told otherwise.
	clientsLargestBatch = 96 << 20
)

var notInTopicName = regexp.MustCompile(`[^\w.-]`)

// topicOf names a table's topic as Debezium does.
func (c *config) topicOf(table change.Name) string {
	return notInTopicName.ReplaceAllString(c.prefix+"."+table.String(), "_")
}

// ledgerTopic does not start with the prefix, so that consumers which subscribe to a pattern do not get it.
func (c *config) ledgerTopic() string { return "_baton." + c.prefix }

// topic is a topic as the cluster describes it.
type topic struct {
	name string
	// id tells it from another that had its name.
	id      uuid.UUID
	leaders []int32 // by partition; nil if the topic does not exist
	// allowed has a bit for each operation that the user may do, or is unknownOperations.
	allowed int32
	// denied means that the user may not even know whether it exists.
	denied bool
}

const unknownOperations = math.MinInt32

func (t *topic) exists() bool { return t.leaders != nil }

// describe returns an entry for each name.
func (c *client) describe(ctx context.Context, names ...string) (map[string]*topic, error) {
	topics := map[string]*topic{}
	if len(names) == 0 {
		return topics, nil
	}
	request := kmsg.NewPtrMetadataRequest()
	request.IncludeTopicAuthorizedOperations = true
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	err := retry(ctx, func() error {
		response, err := request.RequestWith(ctx, c)
		if err != nil {
			return err
		}
		for _, found := range response.Topics {
			t := &topic{name: *found.Topic, id: found.TopicID, allowed: found.AuthorizedOperations}
			switch err := kerr.ErrorForCode(found.ErrorCode); {
			case errors.Is(err, kerr.TopicAuthorizationFailed):
				t.denied = true
			case errors.Is(err, kerr.UnknownTopicOrPartition):
			case err != nil:
				return fmt.Errorf("topic %s: %w", t.name, err)
			default:
				t.leaders = make([]int32, len(found.Partitions))
				for _, partition := range found.Partitions {
					t.leaders[partition.Partition] = partition.Leader
				}
			}
			topics[t.name] = t
		}
		return nil
	})
	return topics, c.explain(err, "describing topics")
}

// find is describe for topics that the user has to be able to see.
func (c *client) find(ctx context.Context, names ...string) (map[string]*topic, error) {
	topics, err := c.describe(ctx, names...)
	for _, t := range topics {
		if err == nil && t.denied {
			err = c.explain(kerr.TopicAuthorizationFailed, "describing topic %s", t.name)
		}
	}
	return topics, err
}

// settings are a topic's, by name.
type settings = map[string]string

func compacts(s settings) bool { return strings.Contains(s[cleanupPolicy], "compact") }

func expires(s settings) bool { return strings.Contains(s[cleanupPolicy], "delete") }

// largestBatch returns a topic's limit on a batch of records, or the client's if that is lower.
func largestBatch(s settings) int {
	const brokersDefault = 1<<20 + 12
	limit, err := strconv.Atoi(s[maxMessageBytes])
	if err != nil {
		return brokersDefault
	}
	return min(limit, clientsLargestBatch)
}

// readSettings returns those that matter to Baton, of topics that exist.
func (c *client) readSettings(ctx context.Context, names ...string) (map[string]settings, error) {
	all := map[string]settings{}
	if len(names) == 0 {
		return all, nil
	}
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, name := range names {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name, ConfigNames: []string{cleanupPolicy, maxMessageBytes},
		})
	}
	err := retry(ctx, func() error {
		response, err := request.RequestWith(ctx, c)
		if err != nil {
			return err
		}
		for _, resource := range response.Resources {
			if err := kerr.ErrorForCode(resource.ErrorCode); err != nil {
				return fmt.Errorf("topic %s: %w", resource.ResourceName, err)
			}
			all[resource.ResourceName] = settings{}
			for _, setting := range resource.Configs {
				if setting.Value != nil {
					all[resource.ResourceName][setting.Name] = *setting.Value
				}
			}
		}
		return nil
	})
	return all, c.explain(err, "reading the settings of topics")
}

// newTopic is the request to make a topic.
type newTopic = kmsg.CreateTopicsRequestTopic

func (c *config) newTopic(name string, partitions int, s settings) newTopic {
	t := newTopic{Topic: name, NumPartitions: int32(partitions), ReplicationFactor: int16(c.replicas)}
	for setting, value := range s {
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: setting, Value: &value})
	}
	return t
}

func namesOf(topics []newTopic) []string {
	names := make([]string, len(topics))
	for i, t := range topics {
		names[i] = t.Topic
	}
	return names
}

// newTableTopic keeps the events of a table without a key in one partition, and never compacts them.
func (c *config) newTableTopic(table *change.Table) newTopic {
	if len(table.Key) > 0 {
		return c.newTopic(c.topicOf(table.Name), c.partitions, c.topicSettings)
	}
	return c.newLog(c.topicOf(table.Name))
}

func (c *config) newLog(name string) newTopic {
	s := maps.Clone(c.topicSettings)
	s[cleanupPolicy] = "delete"
	return c.newTopic(name, 1, s)
}

// newLedger keeps the ledger short, since each task reads all of it.
func (c *config) newLedger() newTopic {
	return c.newTopic(c.ledgerTopic(), 1, settings{
		cleanupPolicy: "compact", "segment.ms": "600000", "segment.bytes": "8388608", maxMessageBytes: "8388608",
		"min.compaction.lag.ms": "0", "delete.retention.ms": strconv.FormatInt(2*ledgerReadTime.Milliseconds(), 10),
	})
}

// requestTopics makes topics, or only asks whether it could, and returns the refusals by name.
func (c *client) requestTopics(ctx context.Context, topics []newTopic, onlyAsk bool) (map[string]error, error) {
	const topicsPerRequest = 200 // a controller limits the partitions that one request makes
	refusals := map[string]error{}
	for some := range slices.Chunk(topics, topicsPerRequest) {
		request := kmsg.NewPtrCreateTopicsRequest()
		request.Topics, request.ValidateOnly = some, onlyAsk
		response, err := request.RequestWith(ctx, c)
		if err != nil {
			return nil, c.explain(err, "making topics")
		}
		for _, t := range response.Topics {
			err := kerr.ErrorForCode(t.ErrorCode)
			if err == nil || errors.Is(err, kerr.TopicAlreadyExists) {
				continue
			}
			if t.ErrorMessage != nil {
				err = fmt.Errorf("%w (%s)", err, *t.ErrorMessage)
			}
			refusals[t.Topic] = c.explain(err, "making topic %s", t.Topic)
		}
	}
	return refusals, nil
}

// ensure makes those of the topics that are missing, and describes them all.
func (c *client) ensure(ctx context.Context, wanted ...newTopic) (map[string]*topic, error) {
	names := namesOf(wanted)
	topics, err := c.find(ctx, names...)
	if err != nil {
		return nil, err
	}
	missing := func() []newTopic {
		return slices.DeleteFunc(slices.Clone(wanted), func(t newTopic) bool { return topics[t.Topic].exists() })
	}
	if len(missing()) == 0 {
		return topics, nil
	}
	refusals, err := c.requestTopics(ctx, missing(), false)
	for _, name := range names {
		err = cmp.Or(err, refusals[name])
	}
	if err != nil {
		return nil, err
	}
	err = retry(ctx, func() (err error) {
		if topics, err = c.find(ctx, names...); err == nil && len(missing()) > 0 {
			return fmt.Errorf("%w making topic %s", errNotYet, missing()[0].Topic)
		}
		return err
	})
	return topics, err
}
