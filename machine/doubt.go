package machine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/provision"
)

const (
	// patience is how long a reading must hold to be believed without a second witness.
	// Direct reads go wrong for some minutes at a time.
	patience = 10 * time.Minute
	// doubtDelay is the pause between such readings.
	doubtDelay = 30 * time.Second
	// longestStep is the most that one of them counts for.
	longestStep = 2 * time.Minute
	// newFor is how long a list's silence says nothing about a VM that was made.
	newFor = time.Hour
)

// Doubt measures how long a reading that nothing confirms has held.
type Doubt struct {
	// +kubebuilder:validation:Minimum=0
	Seconds int `json:"seconds,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Last time.Time `json:"last,omitzero"`
}

// outlasted counts one more such reading, and reports whether to believe it. A clock that
// jumps ends no doubt, and an old status starts over.
func (d *Doubt) outlasted(now time.Time) bool {
	enough := int(patience.Seconds())
	switch step := now.Sub(d.Last); {
	case step.Abs() > newFor:
		d.Seconds = 0
	case d.Seconds >= enough:
		return true
	case step > 0:
		d.Seconds += int(min(step, longestStep).Seconds())
	}
	d.Last = now.UTC()
	return d.Seconds >= enough
}

// confirmAbsence follows a read that found no VM, and returns nil if that is to be
// believed: its NIC is not in use, and a list agrees or the doubt has been outlasted.
func (m *Manager) confirmAbsence(ctx context.Context, spec Spec, made time.Time, doubt *Doubt) error {
	ids := m.ids(spec)
	unconfirmed := func(why string) error {
		return &cloud.Error{
			Kind: cloud.Conflict, Op: "read", Resource: ids.VM, Code: CodeUnconfirmed, Message: "Azure does not find it, but " + why, RetryAfter: doubtDelay,
		}
	}
	nic, err := m.backend.GetPart(ctx, ids.NIC)
	switch {
	case err != nil && cloud.AsError(err).Code == cloud.CodeGroupNotFound:
		return nil
	case err != nil && !errors.Is(err, cloud.NotFound):
		return err
	case slices.ContainsFunc(nic.UsedBy, ids.VM.Equal):
		return unconfirmed("its NIC is still attached to it")
	}
	listed, err := m.listsVM(ctx, spec)
	isNew := m.now().Sub(made) < newFor || m.now().Sub(m.memory.of(ids.VM).made) < newFor
	switch {
	case err != nil:
		return err
	case !listed && !isNew || doubt.outlasted(m.now()):
		return nil
	case listed:
		return unconfirmed("a list still shows it")
	}
	return unconfirmed("it is too new for a list to confirm that")
}

// listsVM reports whether a list shows a VM of the machine's name that is no neighbour's.
func (m *Manager) listsVM(ctx context.Context, spec Spec) (bool, error) {
	vms, err := m.backend.ListVMs(ctx, cloud.VMQuery{Group: spec.ResourceGroup})
	if errors.Is(err, cloud.NotFound) {
		return false, nil
	}
	id := m.ids(spec).VM
	return slices.ContainsFunc(vms, func(vm cloud.VM) bool { return vm.ID.Equal(id) && !isNeighbours(vm, spec) }), err
}

// isNeighbours reports whether a VM's tags name another owner.
func isNeighbours(vm cloud.VM, spec Spec) bool {
	return !provision.Unowned(vm.Tags) && vm.Tags.Get(cloud.TagOwner) != spec.Pool.Owner
}
