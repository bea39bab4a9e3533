//go:build controlplane

package main

import (
	"encoding/json"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/rollout"
)

func TestTheAPIServerAcceptsTheManifests(t *testing.T) {
	must(t, create("config/deployment.yaml", client.DryRunAll))
	must(t, create("config/sample.yaml", client.DryRunAll))
}

func TestTheSchemaKeepsAWholeSpec(t *testing.T) {
	np := sample(t, "schema")
	np.Spec.Rollout.MaxUnavailable = rollout.Count(2)
	np.Spec.Template.Spot = &cloud.Spot{}
	np.Spec.Template.Overrides = []cloud.Override{{Patch: json.RawMessage(`{"properties":{"gone":null,"list":[1]}}`)}}
	want := np.Spec.DeepCopy()
	must(t, admin.Create(t.Context(), np, client.DryRunAll))
	equal(t, "spec", want, &np.Spec)
}

func TestTheSchemaRefusesWhatWouldLeak(t *testing.T) {
	np := sample(t, "guarded")
	must(t, admin.Create(t.Context(), np))
	for patch, want := range map[string]string{
		`{"template":{"customData":"` + joinToken + `"}}`:    "belong in the Secret",
		`{"template":{"userData":"` + joinToken + `"}}`:      "belong in the Secret",
		`{"template":{"adminPassword":"` + joinToken + `"}}`: "belong in the Secret",
		`{"previousTemplate":{"size":"s"}}`:                  "kept by the controller",
		`{"name":"other"}`:                                   "must equal metadata.name",
		`{"owner":"other"}`:                                  "cannot change",
		`{"resourceGroup":"other"}`:                          "cannot change",
		`{"kind":"Flexible"}`:                                "cannot change",
	} {
		err := admin.Patch(t.Context(), np, merge(`{"spec":`+patch+`}`))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), joinToken) {
			t.Errorf("%s: the error is %v, want one with %q and without the secret", patch, err, want)
		}
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for flag, s := range map[string]settings{"--workers": {}, "--shard": {workers: 1, shard: "a in"}} {
		if _, err := managerOptions(s); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("the error is %v, want one that names %s", err, flag)
		}
	}
}
