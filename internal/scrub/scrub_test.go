package scrub_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/scrub"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAFailureLosesEveryFormOfASecret(t *testing.T) {
	const script = "#!/bin/sh\nkubeadm join --token=abcdef.0123456789abcdef\n"
	template := cloud.Template{
		CustomData: script, AdminPassword: "Pa55word!",
		Overrides: []cloud.Override{{Patch: []byte(`{"extensions":[{"name":"bootstrap","protectedSettings":{"key":"k3y-of-the-vault"}}]}`)}},
	}
	for message, want := range map[string]string{
		"stderr:abcdef.0123456789abcdef, exit 1":                         "stderr:[redacted], exit 1",
		"bad value " + base64.StdEncoding.EncodeToString([]byte(script)): "bad value [redacted]",
		"Pa55word! is too weak":                                          "[redacted] is too weak",
		"bootstrap cannot use k3y-of-the-vault":                          "bootstrap cannot use [redacted]",
	} {
		failure := &cloud.Error{Code: "VMExtensionProvisioningError", Message: message}
		if diff := cmp.Diff(want, scrub.Error(failure, template).Message); diff != "" || failure.Message != message {
			t.Errorf("%q (-want +got):\n%s", message, diff)
		}
	}
}

func TestALongTextIsCut(t *testing.T) {
	if got := scrub.Text(strings.Repeat("é", 1<<20), nil); len(got) > scrub.MaxBytes+len("...") {
		t.Errorf("kept %d bytes", len(got))
	}
}
