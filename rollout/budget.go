package rollout

// Budget bounds a pool: no action takes it above Replicas + MaxSurge machines, or
// below Replicas - MaxUnavailable ready, undrained ones.
type Budget struct {
	Replicas, MaxSurge, MaxUnavailable int
}
