package sink

// TriggersWouldFire is the Cause of the finding on a table whose triggers a sink cannot keep from firing.
const TriggersWouldFire = "these triggers in the sink would fire on replicated rows"
