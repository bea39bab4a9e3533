package rollout

// Order says which of two otherwise equal machines goes first.
type Order string

// The orders. The zero value is Oldest.
const (
	Oldest Order = "Oldest"
	Newest Order = "Newest"
)
