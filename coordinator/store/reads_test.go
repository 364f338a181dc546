package store

import (
	"context"
	"errors"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

// failingServer answers each read with the next of its errors. No test can make a real one report its election late.
type failingServer struct {
	etcdserverpb.KVClient
	errs []error
}

func (s *failingServer) Range(context.Context, *etcdserverpb.RangeRequest, ...grpc.CallOption) (*etcdserverpb.RangeResponse, error) {
	err := s.errs[0]
	s.errs = s.errs[1:]
	return &etcdserverpb.RangeResponse{}, err
}

func TestOnlyAReadThatAnElectionInterruptsIsRepeated(t *testing.T) {
	server := &failingServer{errs: []error{rpctypes.ErrGRPCLeaderChanged, nil, rpctypes.ErrGRPCTimeout}}
	kv := retryingKV{clientv3.NewKVFromKVClient(server, nil)}
	for _, want := range []error{nil, rpctypes.ErrTimeout} {
		_, err := kv.Get(t.Context(), "key")
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
