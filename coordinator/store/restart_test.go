package store_test

import (
	"errors"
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

// So does one that comes when etcd has trimmed the log that it replayed, and raft has yet to hear that it was applied.
// That moment is short, so this takes many starts, side by side.
func TestEmbeddedRestartsWhileItsLogIsTrimmed(t *testing.T) {
	var members errgroup.Group
	for range 3 {
		dir := t.TempDir() + "/data"
		members.Go(func() error {
			for round := range 20 {
				etcd, err := store.Embed(dir)
				if err != nil {
					return err
				}
				var writers errgroup.Group
				for key := 0; round == 0 && key < 150; key++ {
					writers.Go(func() error {
						_, err := etcd.Client.Put(t.Context(), fmt.Sprint(key), "")
						return err
					})
				}
				if err := errors.Join(writers.Wait(), etcd.Close()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := members.Wait(); err != nil {
		t.Fatal(err)
	}
}
