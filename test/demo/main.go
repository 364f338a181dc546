// Demo replicates a busy database between two throwaway servers, moves the job to another reader, kills that
// reader, and shows that source and sink end equal.
package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

const (
	shop = `
		CREATE TABLE customers(id int PRIMARY KEY, email text UNIQUE, spent numeric(12, 2) NOT NULL DEFAULT 0);
		CREATE TABLE orders(id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, customer int REFERENCES customers, total numeric(8, 2), at timestamptz DEFAULT now());
		INSERT INTO customers SELECT g, 'customer' || g || '@example.com' FROM generate_series(1, 100000) g;
		ANALYZE`
	purchase = "INSERT INTO orders(customer, total) VALUES (%d, %d / 100.0); UPDATE customers SET spent = spent + %[2]d / 100.0 WHERE id = %[1]d"
	totals   = "SELECT (SELECT count(*) FROM customers) || ' customers, ' || count(*) || ' orders worth ' || sum(total) FROM orders"
)

func main() { os.Exit(servers.Run(demo)) }

func demo(t servers.T) {
	step("Building Baton, and starting two PostgreSQL servers, a coordinator and two readers")
	database := func() rig.Database {
		return rig.NewPostgres(t, servers.New(t, servers.Config{Engine: servers.PostgreSQL}))
	}
	job := rig.NewJob(t, database(), database())
	job.Name = "shop"
	job.Source.Exec(t, shop)
	job.Grant()
	cluster := rig.NewCluster(t, rig.Options{Readers: 2, Lease: 3 * time.Second})
	baton := func(verb string) {
		fmt.Printf("    $ baton %s %s\n", verb, job.Name)
		for line := range strings.Lines(job.Do(verb)) {
			fmt.Print("    ", line)
		}
	}

	step("Copying 100,000 customers while orders come in")
	load := rig.StartLoad(t, job.Source, time.Millisecond, func() string { return fmt.Sprintf(purchase, 1+rand.IntN(100_000), rand.IntN(20_000)) })
	job.Start(cluster)
	job.AwaitState("streaming")
	baton("status")

	step("Moving the job to the other reader")
	baton("reschedule")
	load.Advance(500)

	owner, before := job.Owner(), job.Status()
	step("Killing " + owner.Name + " with SIGKILL")
	owner.Kill()
	job.AwaitSuccessor(before.Generation)
	load.Advance(500)
	baton("tasks")

	step("Stopping the orders, and comparing every row")
	load.Stop()
	job.RequireEqual()
	fmt.Printf("    source: %s\n    sink:   %s\n", rig.Format(job.Source.Exec(t, totals)), rig.Format(job.Sink.Exec(t, totals)))
	job.Drop()
	step("Source and sink are equal")
}

func step(text string) { fmt.Printf("\n==> %s\n", text) }
