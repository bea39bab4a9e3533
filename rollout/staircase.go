package rollout

// Staircase returns the next count on the way from current to desired. It grows by
// at most step, and shrinks at once. A step below one sets no limit.
func Staircase(current, desired, step int) int {
	if current >= desired || step < 1 || desired-current <= step {
		return desired
	}
	return current + step
}
