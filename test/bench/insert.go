package main

func init() {
	workloads["insert"] = workload{about: "drain 1,000,000 inserts in transactions of 1,000", round: func(r *round) {
		drainBacklog(r, 0, r.scaled(1000), "INSERT INTO t SELECT "+rowForG+" FROM generate_series(i * 1000 - 999, i * 1000) g")
	}}
}
