package cloud_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/azpool/azpool/cloud"
)

const (
	compute  = "/subscriptions/Sub/resourceGroups/Prod/providers/Microsoft.Compute"
	setID    = compute + "/virtualMachineScaleSets/Web"
	instance = setID + "/virtualMachines/7"
)

func TestIDTellsItsParts(t *testing.T) {
	type parts struct{ Subscription, Group, Type, Name, Parent string }
	for id, want := range map[cloud.ID]parts{
		setID:    {"Sub", "Prod", string(cloud.TypeScaleSet), "Web", ""},
		instance: {"Sub", "Prod", string(cloud.TypeInstance), "7", setID},
		"":       {},
		"web":    {Name: "web"},
	} {
		got := parts{id.Subscription(), id.Group(), string(id.Type()), id.Name(), string(id.Parent())}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q (-want +got):\n%s", id, diff)
		}
	}
	if got := cloud.NewID("Sub", "Prod", cloud.TypeInstance, "Web", "7"); got != instance {
		t.Errorf("NewID = %s", got)
	}
}

func TestIDsCompareWithoutCase(t *testing.T) {
	upper := cloud.ID(strings.ToUpper(setID))
	if !upper.Equal(setID) || upper.Key() != cloud.ID(setID).Key() || !upper.Is(cloud.TypeScaleSet) {
		t.Errorf("%s is not taken for %s", upper, setID)
	}
	if sigma, back := cloud.ID(setID+"ς"), cloud.ID(setID+"Σ"); !sigma.Equal(back) || sigma.Key() != back.Key() {
		t.Errorf("%s is not taken for %s", back, sigma)
	}
	if upper.Equal(setID+"2") || upper.Is(cloud.TypeInstance) {
		t.Errorf("%s is taken for another resource", upper)
	}
}

func TestParseIDRefusesWhatIsNoResource(t *testing.T) {
	for _, text := range []string{
		"", "web", setID[1:], setID + "/", compute, compute + "/disks", setID + "/virtualMachines",
		"/subscriptions/Sub/resourceGroups/Prod", strings.Replace(setID, "Prod", "", 1),
		strings.Replace(setID, "resourceGroups", "groups", 1), strings.Replace(setID, "providers", "x", 1),
		compute + "/disks/..", compute + "/disks/.", compute + "/disks/a\nb", compute + "/disks/\xff",
		compute + "/disks/" + strings.Repeat("a", 2048),
	} {
		if id, err := cloud.ParseID(text); err == nil {
			t.Errorf("ParseID(%.90q) = %.90q", text, id)
		}
	}
}

func TestProviderIDLowersOnlyTheGroup(t *testing.T) {
	// "Group" and "Compute" also occur elsewhere in the ID.
	for _, group := range []string{"Group", "Compute", "MC_Prod_AKS_westeurope", "Sub"} {
		id := cloud.NewID("Sub", group, cloud.TypeInstance, "AKS-Web", "7")
		want := "azure:///subscriptions/Sub/resourceGroups/" + strings.ToLower(group) +
			"/providers/Microsoft.Compute/virtualMachineScaleSets/AKS-Web/virtualMachines/7"
		if got := id.ProviderID(); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		if back, err := cloud.ParseProviderID(want); err != nil || !back.Equal(id) {
			t.Errorf("ParseProviderID(%s) = %s, %v", want, back, err)
		}
	}
}

func TestParseProviderIDRefusesOtherForms(t *testing.T) {
	for _, text := range []string{"", "azure:", setID, "aws:///eu-west-1a/i-0", "azure:///westeurope/vm"} {
		if id, err := cloud.ParseProviderID(text); err == nil {
			t.Errorf("ParseProviderID(%q) = %q", text, id)
		}
	}
}

func FuzzParseID(f *testing.F) {
	for _, seed := range []string{setID, instance, "", "////////", compute + "/disks/.."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		id := cloud.ID(text)
		kind, name, parent := id.Type(), id.Name(), id.Parent() // They must not panic on any text.
		if _, err := cloud.ParseID(text); err != nil {
			return
		}
		if kind == "" || name == "" || id.Group() == "" || id.Subscription() == "" || !id.Is(kind) {
			t.Errorf("%q parses but lacks a part", text)
		}
		if _, err := cloud.ParseID(string(parent)); parent != "" && err != nil {
			t.Errorf("the parent of %q does not parse: %v", text, err)
		}
	})
}

func FuzzParseProviderID(f *testing.F) {
	for _, seed := range []string{"azure://" + instance, "AZURE://" + setID, "azure://", "azure"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		id, err := cloud.ParseProviderID(text)
		if err != nil || len(text) > 1024 { // Lower case can be longer, and pass the limit.
			return
		}
		again, err := cloud.ParseProviderID(id.ProviderID())
		if err != nil || again.ProviderID() != id.ProviderID() {
			t.Errorf("%q came back as %q, %v", id.ProviderID(), again, err)
		}
	})
}
