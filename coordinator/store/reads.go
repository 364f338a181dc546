package store

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// retryingKV repeats a read that an election has interrupted. etcd's client does that over a network, but not
// inside the server's process, where even a lone member can tell a reader late of its own election.
type retryingKV struct{ clientv3.KV }

func (kv retryingKV) Get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	for {
		response, err := kv.KV.Get(ctx, key, options...)
		if !errors.Is(err, rpctypes.ErrLeaderChanged) {
			return response, err
		}
	}
}
