package scrub_test

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/scrub"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	password = `Zq7&Xv<9+"é%41`
	script   = "#!/bin/sh\nDB_PASS=swordfish\nlogin admin hunt3r2\njoin --token=abcdef.0123456789abcdef >/var/log/join.log\n"
)

var template = cloud.Template{
	CustomData: script, AdminPassword: password, UserData: "Pa55w0rd",
	Overrides: []cloud.Override{{Patch: []byte(`{"osProfile":{"customData":"b3ZlcnJpZGRlbiBzY3JpcHQ="},"new":"use 0ther-k3y",
		"extensions":[{"name":"bootstrap1","protectedSettings":{"key":"key of the vault"}}]}`)}},
}

func quoted(text string) string {
	data, _ := json.Marshal(text) // A string always encodes.
	return string(data[1 : len(data)-1])
}

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestAFailureLosesEveryFormOfASecret(t *testing.T) {
	for name, spell := range map[string]func(string) string{
		"plain":        func(s string) string { return s },
		"JSON":         quoted,
		"JSON twice":   func(s string) string { return quoted(quoted(s)) },
		"JSON by .NET": strings.NewReplacer("&", `\u0026`, "<", `\u003C`, "+", `\u002B`, `"`, `\u0022`, "é", `\u00E9`, "/", `\/`).Replace,
		"query":        url.QueryEscape,
		"path":         url.PathEscape,
		"JSON in URL":  func(s string) string { return url.QueryEscape(quoted(s)) },
		"XML":          html.EscapeString,
		"base64":       b64,
		"base64 URL":   func(s string) string { return url.QueryEscape(b64(s)) },
		"hex":          func(s string) string { return hex.EncodeToString([]byte(s)) },
	} {
		for _, secret := range []string{password, script, "Pa55w0rd", "swordfish", "hunt3r2", "abcdef", "overridden script", "0ther-k3y", "key of the vault"} {
			failure := &cloud.Error{Code: "InvalidParameter", Message: "bootstrap1 cannot use " + spell(secret) + ", sorry"}
			before := *failure
			if got := scrub.Error(failure, template).Message; got != "bootstrap1 cannot use [redacted], sorry" || *failure != before {
				t.Errorf("%q as %s: %s", secret, name, got)
			}
		}
	}
}

func TestASecretIsFoundInsideLongerBase64(t *testing.T) {
	for _, before := range []string{"", "a", "ab"} {
		got := scrub.Text(b64(before+"Pa55w0rd!"), []string{"Pa55w0rd"})
		if kept := strings.Replace(got, "[redacted]", "", 1); len(kept) > 8 {
			t.Errorf("after %q: %s", before, got)
		}
	}
}

func TestASecretAcrossTheCutGoes(t *testing.T) {
	got := scrub.Text(strings.Repeat(" ", scrub.MaxBytes-5)+quoted(password), []string{password})
	if diff := cmp.Diff("[redacted]...", strings.TrimSpace(got)); diff != "" {
		t.Error(diff)
	}
}

func TestUnknownCredentialsGoByTheirShape(t *testing.T) {
	for message, want := range map[string]string{
		"07401b.f395accd246ae52d has expired":                "[redacted] has expired",
		`bad {"adminPassword":"a\"b c","adminUsername":"u"}`: `bad {"adminPassword":"[redacted]","adminUsername":"u"}`,
		`bad {\"customData\":\"abc\"}`:                       `bad {\"customData\":\"[redacted]`,
		"get https://a.example/b?sv=1&sig=abc&se=2":          "get https://a.example/b?sv=1&sig=[redacted]&se=2",
		"get https://me:abc@a.example":                       "get https://me:[redacted]@a.example",
		"abcdef.0123456789abcdef 07401b.f395accd246ae52d":    "[redacted] [redacted]",
		"the token 'old-t0ken' is gone":                      "the token '[redacted]' is gone",
		"run --certificate-key abc now":                      "run --certificate-key [redacted] now",
		"bad value " + b64(script):                           "bad value [redacted]",
	} {
		if got := scrub.Text(message, nil); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAzuresOwnWordsStay(t *testing.T) {
	for message, code := range map[string]string{
		"No room for Standard_NC24ads_A100_v4 in zone 2; standardNCADSA100v4Family has 24 of 100 cores left.":            "ZonalAllocationFailed",
		"/subscriptions/1f0e5a7c-3b2d-4c1e-9a8b-7d6c5e4f3a2b/resourceGroups/MC_k8s1a2b/providers/a/b/web3x9k2 is in use": "NicInUse",
		"Drain node aks-web-31415926-vmss00000a failed when evicting pod coredns-5d78c9869d-x7k2p.":                      "UpgradeFailed",
		"The token has expired: ask for a new token.":                                                                    "ExpiredAuthenticationToken",
		"OS Provisioning for VM 'web-1' did not finish in the allotted time. Please check again later.":                  "OSProvisioningTimedOut",
	} {
		if got := scrub.Error(&cloud.Error{Code: code, Message: message}).Message; got != message {
			t.Errorf("got %s, want %s", got, message)
		}
	}
}

func TestGuestOutputIsWithheld(t *testing.T) {
	const extension = "VM has reported a failure when processing extension 'join' (publisher 'Microsoft.Azure.Extensions' and type 'CustomScript'). Error message:"
	for _, test := range []struct{ code, message, want string }{
		{"VMExtensionProvisioningError", extension + " 'failed, exit status=50\n[stdout]\nold secret'. Read https://aka.ms/help",
			extension + " [guest output withheld] (exit status 50) See https://aka.ms/help"},
		{"OSProvisioningInternalError", "OS Provisioning failed for VM 'a' due to an internal error: the secret",
			"OS Provisioning failed for VM 'a' due to an internal error: [guest output withheld]"},
		{"OSProvisioningClientError", "swordfish was refused", "[guest output withheld]"},
		{"VMExtensionError_K8SAPIServerConnFail", "failed with 'swordfish'", "failed with [guest output withheld]"},
		{"CreateVMSSAgentPoolFailed", "Pool web was not made. " + extension + " swordfish, exit code 2",
			"Pool web was not made. " + extension + " [guest output withheld] (exit status 2)"},
		{"NewCode", "swordfish\n[stderr]\nswordfish", "[guest output withheld]"},
		{"NewCode", "cloud-init failed on swordfish", "[guest output withheld]"},
	} {
		once := scrub.Error(&cloud.Error{Code: test.code, Message: test.message})
		if diff := cmp.Diff([]string{test.want, test.want}, []string{once.Message, scrub.Error(once).Message}); diff != "" {
			t.Errorf("cleaned once and twice (-want +got):\n%s", diff)
		}
	}
}

func FuzzError(f *testing.F) {
	f.Add("InvalidParameter", `\ud83d\ude00 %4 &#x41; \x4`, `+\'`)
	f.Add("VMExtensionProvisioningError", "VM 'a' failed: ", " exit code 1")
	f.Fuzz(func(t *testing.T, code, before, after string) {
		const secret = `Zq7Zq7&Xv9Xv9<`
		if strings.Contains(before+after, "Zq7") || strings.Contains(before+after, "Xv9") {
			return
		}
		got := scrub.Error(&cloud.Error{Code: code, Message: before + " " + quoted(secret) + " " + after}, cloud.Template{AdminPassword: secret}).Message
		if strings.Contains(got, "Zq7Zq7") || strings.Contains(got, "Xv9Xv9") || !utf8.ValidString(got) {
			t.Errorf("got %q", got)
		}
	})
}

func TestALongTextIsCut(t *testing.T) {
	if got := scrub.Text(strings.Repeat("é", 1<<20), nil); len(got) > scrub.MaxBytes+len("...") {
		t.Errorf("kept %d bytes", len(got))
	}
}
