package rollout

import "time"

// Input is everything that one planning decision rests on.
type Input struct {
	Budget
	// Members are all of the pool's machines, with distinct names.
	Members []Member
	Order   Order

	// Zones are where new machines may go.
	Zones []string
	// CloudPlaces says that the cloud picks a new machine's zone.
	CloudPlaces bool
	// Rebalance replaces current machines in zones that hold more than their share.
	Rebalance bool

	// Step, if positive, is the height of the staircase.
	Step int
	// Spot lets the staircase go on before the last step's machines run, since they
	// may never.
	Spot bool

	Stage Stage
	// Refill lets a pool in the stage Halted make the machines that it lacks.
	Refill bool
	// Canaries is how many current machines the stage Canary allows.
	Canaries int
	// Room, if set, is how many more machines the cloud would accept.
	Room *int
}

// Stage says how far a rollout may go. Scaling up, repairs and named removals go on
// in each, except that a halted pool makes machines only with Refill.
type Stage int

// The stages.
const (
	// Rolling replaces outdated machines as fast as the budget allows.
	Rolling Stage = iota
	// Canary replaces only as many machines as there are to be canaries, and drains only to make room for them.
	Canary
	// Holding finishes the drains that have begun and starts no replacement or scale-in.
	Holding
	// Halted gives the outdated machines back, and sheds current ones first.
	Halted
)

// Member is one machine as the planner sees it.
type Member struct {
	Name    string
	Zone    string
	Created time.Time

	// Running says that the VM has started, whether or not it serves.
	Running bool
	// Ready says that the machine can serve, apart from any drain of ours.
	Ready bool
	// Joining is a machine that is not Ready and still has time to become so.
	Joining bool
	// Cordoned is a machine that someone else has taken out of scheduling.
	Cordoned bool
	// Suspect is a Ready machine on which workloads have failed. It goes before others that have the same reason to.
	Suspect  bool
	Deleting bool
	// Hung is a deleting machine whose slot cannot be waited for.
	Hung  bool
	Drain DrainState

	// Each of these is a reason for the machine to go, or "".

	// Outdated machines go within the budget.
	Outdated string
	// Broken machines go once something stands in for them.
	Broken string
	// Dead machines will never serve, and go at once.
	Dead string

	// Deadline, if set, is when a machine that is to go will be interrupted. The earliest goes first.
	Deadline time.Time

	// Named is a machine that the caller asked to remove.
	Named bool
	// Protected machines go only if Named.
	Protected bool
	// Deferred machines go last, because their drain was blocked before.
	Deferred bool
}

// DrainState is how far our drain of a machine has come.
type DrainState int

// The drain states.
const (
	NotDraining DrainState = iota
	Draining
	// Blocked is a drain that has run past its deadline.
	Blocked
	Drained
)

// Available reports whether the machine counts toward the budget's floor.
func (m *Member) Available() bool { return m.Ready && m.standing() }

func (m *Member) standing() bool { return !m.Deleting && m.Drain == NotDraining }
