// Package rig drives Baton's binaries as a user would, and judges the result without any of Baton's code.
//
//	job := rig.NewJob(t, rig.Source(t, "postgresql"), rig.Sink(t, "postgresql"))
//	job.Source.Exec(t, "CREATE TABLE t(id int PRIMARY KEY)")
//	job.Start(rig.NewCluster(t, rig.Options{Readers: 2}))
//	job.Owner().Kill()
//	job.RequireEqual()
//
// Whatever a process prints is searched for passwords, panics and data races.
package rig

import (
	"time"

	"github.com/baton-cdc/baton/test/servers"
)

// T is a test, or a program under servers.Run.
type T = servers.T

// Patience bounds every wait. It is not a speed requirement: a wait ends as soon as its condition holds.
var Patience = 60 * time.Second

// Eventually calls check until it returns nil, and fails with its last error if it never does.
func Eventually(t T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still after %v: %v", Patience, err)
		}
		Sleep(t, pause)
	}
}

// Sleep lets time pass where time itself is the subject, and ends t if it is interrupted.
func Sleep(t T, d time.Duration) {
	t.Helper()
	select {
	case <-time.After(d):
	case <-t.Context().Done():
		t.Fatalf("interrupted")
	}
}

// Must ends t if err is not nil.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
