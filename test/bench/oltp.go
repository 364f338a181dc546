package main

import "fmt"

func init() {
	workloads["oltp"] = workload{about: "drain 100,000 transactions of two updates, a delete and an insert on 1,000,000 rows", round: func(r *round) {
		rows := r.scaled(1_000_000)
		pick := fmt.Sprintf("key := 1 + floor(random() * %d)", rows)
		drainBacklog(r, rows, r.scaled(100_000),
			pick, "UPDATE t SET k = k + 1 WHERE id = key",
			pick, "UPDATE t SET c = left(repeat(md5(i::text), 4), 120) WHERE id = key",
			pick, "DELETE FROM t WHERE id = key", "INSERT INTO t SELECT "+rowForG+" FROM (SELECT key AS g) one")
	}}
}
