package rollout

// Budget bounds a pool: no action takes it above Replicas + MaxSurge machines, or
// below Replicas - MaxUnavailable ready, undrained ones.
type Budget struct {
	Replicas, MaxSurge, MaxUnavailable int
}

// Peak is the most machines that may exist, pending and deleting ones included.
func (b Budget) Peak() int { return b.Replicas + b.MaxSurge }

// Floor is the fewest ready, undrained machines that may be left.
func (b Budget) Floor() int { return max(0, b.Replicas-b.MaxUnavailable) }
