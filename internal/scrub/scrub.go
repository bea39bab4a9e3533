// Package scrub takes secrets out of text that Azure sends, which may echo a request or
// the output of a bootstrap script.
package scrub

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/azpool/azpool/cloud"
)

const (
	// MaxBytes is how much of a text is kept.
	MaxBytes = 2048
	// Azure may echo a part of a secret, so any run of this many of its bytes goes.
	secretWindow = 12
	// A secret shorter than this cannot be told from ordinary text.
	shortestSecret = 4
)

// Text bounds a text from outside and takes the secrets out of it.
func Text(text string, secrets []string) string {
	hidden := make([]bool, min(len(text), MaxBytes))
	for _, secret := range secrets {
		if len(secret) < shortestSecret {
			continue
		}
		window := min(len(secret), secretWindow)
		for at := range min(len(hidden), len(text)-window+1) {
			if strings.Contains(secret, text[at:at+window]) {
				for i := at; i < min(at+window, len(hidden)); i++ {
					hidden[i] = true
				}
			}
		}
	}
	var clean strings.Builder
	for i := range hidden {
		if !hidden[i] {
			clean.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			clean.WriteString("[redacted]")
		}
	}
	if len(text) > len(hidden) {
		clean.WriteString("...")
	}
	return strings.ToValidUTF8(clean.String(), "")
}

// Error returns a copy of a failure whose message holds none of the templates' secrets.
func Error(failure *cloud.Error, templates ...cloud.Template) *cloud.Error {
	if failure == nil {
		return nil
	}
	var secrets []string
	for _, t := range templates {
		for _, secret := range []cloud.Secret{t.AdminPassword, t.CustomData, t.UserData} {
			secrets = append(secrets, string(secret), base64.StdEncoding.EncodeToString([]byte(secret)))
		}
		for _, o := range t.Overrides {
			var patch any
			if json.Unmarshal(o.Patch, &patch) == nil {
				secrets = appendProtected(secrets, patch, false)
			}
		}
	}
	clean := *failure
	clean.Message = Text(failure.Message, secrets)
	return &clean
}

// appendProtected collects the strings under any protectedSettings of a patch.
func appendProtected(secrets []string, value any, protected bool) []string {
	switch v := value.(type) {
	case string:
		if protected {
			secrets = append(secrets, v)
		}
	case []any:
		for _, item := range v {
			secrets = appendProtected(secrets, item, protected)
		}
	case map[string]any:
		for key, item := range v {
			secrets = appendProtected(secrets, item, protected || strings.EqualFold(key, "protectedSettings"))
		}
	}
	return secrets
}
