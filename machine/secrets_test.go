package machine_test

import (
	"context"
	"strings"
	"testing"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
)

// echoing puts its own message in each failed operation.
type echoing struct {
	*fake.Cloud
	message string
}

func (e echoing) Poll(ctx context.Context, op cloud.Operation) (cloud.Progress, error) {
	progress, err := e.Cloud.Poll(ctx, op)
	if progress.Failure != nil {
		progress.Failure.Message = e.message
	}
	return progress, err
}

// The rig fails any pass whose status or error holds the marker.
func TestGuestFailureShowsNoRotatedToken(t *testing.T) {
	const said = "OS Provisioning failed for VM 'web-1' due to an internal error:"
	r := newRig(t, fake.Switches{})
	r.backend = echoing{r.azure, said + " " + marker + " was refused"}
	r.crash()
	r.azure.Inject(fake.FailCreates(1, "OSProvisioningInternalError"))
	_, err := r.step(create)
	r.ok(err)

	r.spec.Template.CustomData = "rotated"
	err = r.untilError(create)
	for _, text := range []string{err.Error(), r.status.Created.Message} {
		if !strings.Contains(text, "OSProvisioningInternalError: "+said) {
			t.Errorf("Azure's own words are missing from %q", text)
		}
	}
}

// refusing quotes the bootstrap data of each VM that it is asked for.
type refusing struct{ *fake.Cloud }

func (refusing) CreateVM(_ context.Context, vm cloud.NewVM) (cloud.Operation, error) {
	return "", &cloud.Error{Kind: cloud.Invalid, Code: "InvalidParameter", Message: "cannot read " + string(vm.Template.CustomData)}
}

func TestRefusalByAnyBackendShowsNoSecret(t *testing.T) {
	r := newRig(t, fake.Switches{})
	r.backend = refusing{r.azure}
	r.crash()
	if err := r.untilError(create); !strings.HasSuffix(err.Error(), "InvalidParameter: cannot read [redacted]") {
		t.Errorf("got %v", err)
	}
}
