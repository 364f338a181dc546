package store_test

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/baton-cdc/baton/coordinator/store"
)

// An election that is hurried into the replay of a long log makes etcd panic.
func TestEmbeddedRestartsWithALongLog(t *testing.T) {
	dir := t.TempDir() + "/data"
	for round := range int64(8) {
		etcd, err := store.Embed(dir)
		if err != nil {
			t.Fatal(err)
		}
		var writers errgroup.Group
		for key := range 150 {
			writers.Go(func() error {
				_, err := etcd.Client.Put(t.Context(), fmt.Sprint(key), "")
				return err
			})
		}
		if err := writers.Wait(); err != nil {
			t.Fatal(err)
		}
		if stored, err := etcd.Client.Get(t.Context(), "0"); err != nil || stored.Kvs[0].Version != round+1 {
			t.Errorf("after %d restarts the key is %v, %v", round, stored, err)
		}
		if err := etcd.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
