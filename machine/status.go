package machine

import (
	"errors"
	"time"

	"github.com/azpool/azpool/cloud"
)

// Status is what is known of a machine. Store it between calls. It holds no secret.
type Status struct {
	// ProviderID derives from the VM's resource ID.
	ProviderID string    `json:"providerID,omitempty"`
	Created    Condition `json:"created,omitzero"`
	Labels     Labels    `json:"labels,omitzero"`

	// VMID is Azure's vmId. It, State and the next three are complete after a Refresh.
	VMID      string    `json:"vmID,omitempty"`
	State     State     `json:"state,omitempty"`
	Addresses []Address `json:"addresses,omitempty"`
	// BackendPoolIDs are the load balancer pools that the machine is in, whoever
	// put it there. Give them to its replacement's template.
	BackendPoolIDs    []cloud.ID `json:"backendPoolIDs,omitempty"`
	AvailabilitySetID cloud.ID   `json:"availabilitySetID,omitempty"`

	// DisksClaimed says that the VM's disks carry its owner tags, so that they can be
	// told once it is gone.
	DisksClaimed bool `json:"disksClaimed,omitempty"`

	// Warning tells of a difference from the spec that cannot be mended in place, or
	// of a neighbour's VM that Delete left.
	Warning string `json:"warning,omitempty"`
	// The rest is the Manager's own. Made is when it sent the VM's create, and Missing
	// how long reads have not found the VM.
	Made     time.Time `json:"made,omitzero"`
	Missing  Doubt     `json:"missing,omitzero"`
	Progress Progress  `json:"progress,omitzero"`
}

// Condition says whether the VM has been provisioned. A later failure shows in
// the state and leaves it true.
type Condition struct {
	True bool `json:"true"`
	// Reason is one of the constants, or the code of the last failure.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// The reasons of the created condition, besides ARM's error codes.
const (
	ReasonCreating    = "Creating"
	ReasonProvisioned = "Provisioned"
	// ReasonInvalid is a fault in the spec.
	ReasonInvalid = "InvalidConfiguration"
	// ReasonMissing is a VM that has gone.
	ReasonMissing = "Missing"
)

// Progress is the record of a create or delete that is under way.
type Progress struct {
	Action Action `json:"action,omitempty"`
	// Since is when the action began.
	Since time.Time `json:"since,omitzero"`
	// Operation is the write to poll, and Deleting says that it deletes the VM.
	Operation cloud.Operation `json:"operation,omitempty"`
	Deleting  bool            `json:"deleting,omitempty"`
	// Stamp is the creation tag of the VM that Operation makes.
	Stamp time.Time `json:"stamp,omitzero"`
	// Sent says that the VM may exist, and AwaitingPart that a part was not ready.
	Sent         bool `json:"sent,omitempty"`
	AwaitingPart bool `json:"awaitingPart,omitempty"`
	// Failures counts the action's failures, for the back-off.
	Failures int `json:"failures,omitempty"`
	// VMCreated is when Azure made the VM, and so its disks.
	VMCreated time.Time `json:"vmCreated,omitzero"`
	// Outliving names the disks that Azure will not delete with the VM.
	Outliving []string `json:"outliving,omitempty"`
	// Removed are the parts whose delete Azure accepted.
	Removed []cloud.ID `json:"removed,omitempty"`
	// ReadsMiss says that a delete found a part that a read had not.
	ReadsMiss bool `json:"readsMiss,omitempty"`
	// Doubt is how long the action has waited on a reading that nothing confirms.
	Doubt Doubt `json:"doubt,omitzero"`
}

// Action is what a Manager does to a machine.
type Action string

// The actions.
const (
	ActionCreate Action = "create"
	ActionDelete Action = "delete"
)

// Result is the outcome of one pass.
type Result struct {
	Status Status
	Done   bool
	// RequeueAfter is when to call again. It is zero when done, and with a
	// terminal error.
	RequeueAfter time.Duration
	// Waiting says what the next pass waits for.
	Waiting string
	// Stalled says that the action has outlasted Options.Timeout. It still goes on.
	Stalled bool
	// Left lists what a finished Delete found under the machine's names and left,
	// because it is not known to be ours or someone has put it to another use.
	Left []cloud.ID
}

// CodeUnconfirmed is the code of the error for a VM that one read did not find and that
// may yet exist. Ask again after the error's RetryAfter.
const CodeUnconfirmed = "AbsenceUnconfirmed"

// IsTerminal reports whether an error will recur until the spec changes. Every
// other error is worth retrying.
func IsTerminal(err error) bool { return errors.Is(err, cloud.Invalid) }

var provisioned = Condition{True: true, Reason: ReasonProvisioned}

// observe takes in a read of our own VM.
func (s *Status) observe(vm cloud.VM) {
	if s.VMID != "" && vm.UID != "" && s.VMID != vm.UID {
		*s = Status{Progress: s.Progress} // It described a predecessor of that name.
	}
	if s.Missing = (Doubt{}); vm.UID != "" {
		s.VMID = vm.UID
	}
	s.State, s.Labels, s.AvailabilitySetID = StateOf(vm), LabelsOf(vm), vm.AvailabilitySetID
	if vm.Provisioning == cloud.Succeeded {
		s.Created = provisioned
	}
}

// forgetVM drops all that described the VM.
func (s *Status) forgetVM() {
	created := s.Created
	if created.True {
		created = Condition{Reason: ReasonMissing, Message: "the VM no longer exists"}
	}
	*s = Status{Created: created, AvailabilitySetID: s.AvailabilitySetID, Missing: s.Missing, Progress: s.Progress}
}
