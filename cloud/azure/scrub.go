package azure

import (
	"encoding/base64"
	"slices"
	"strings"
)

const (
	maxMessageBytes = 2048
	maxDetails      = 3
	// Azure may echo a part of a secret, so any run of this many of its bytes goes.
	secretWindow = 12
	// A secret shorter than this cannot be told from ordinary text.
	shortestSecret = 4
)

var secretFields = []string{"adminpassword", "customdata", "userdata", "protectedsettings", "content"}

// secretsIn lists the secrets of a request's body, both plain and in base64.
func secretsIn(body document) []string {
	var secrets []string
	body.walk(func(path string, value any) {
		text, ok := value.(string)
		if !ok || !slices.ContainsFunc(strings.Split(strings.ToLower(path), "."), func(field string) bool { return slices.Contains(secretFields, field) }) {
			return
		}
		secrets = append(secrets, text, base64.StdEncoding.EncodeToString([]byte(text)))
		if plain, err := base64.StdEncoding.DecodeString(text); err == nil {
			secrets = append(secrets, string(plain))
		}
	})
	return secrets
}

// scrub bounds a text from outside and takes the secrets out of it.
func scrub(text string, secrets []string) string {
	hidden := make([]bool, min(len(text), maxMessageBytes))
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
