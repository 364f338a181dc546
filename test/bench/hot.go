package main

func init() {
	workloads["hot"] = workload{about: "drain 400,000 one-row updates of 1,000 keys", round: func(r *round) {
		drainBacklog(r, 1000, r.scaled(400_000), "UPDATE t SET k = k + 1 WHERE id = 1 + i % 1000")
	}}
}
