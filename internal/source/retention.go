package source

import "time"

// Preflight advises on a source that keeps its log by age.
const (
	// ShortRetention is the least that lets a job sit out a long weekend.
	ShortRetention = 72 * time.Hour
	// AdvisedRetention is also the most that Amazon RDS allows.
	AdvisedRetention = 168 * time.Hour
)
