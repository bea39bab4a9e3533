package azure

import (
	"encoding/base64"
	"slices"
	"strings"
	"sync"
	"unique"

	"github.com/azpool/azpool/cloud"
)

const maxDetails = 3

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

// maxRemembered bounds the operations whose secrets are remembered.
const maxRemembered = 2048

// carried remembers the secrets of the latest writes, since an operation that
// fails may echo them long after its request. Equal secrets share their memory.
type carried struct {
	mu     sync.Mutex
	writes []carriedWrite
}

type carriedWrite struct {
	op      cloud.Operation
	secrets []unique.Handle[string]
}

func (c *carried) add(op cloud.Operation, secrets []string) {
	if len(secrets) == 0 {
		return
	}
	write := carriedWrite{op: op}
	for _, secret := range secrets {
		write.secrets = append(write.secrets, unique.Make(secret))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writes = append(slices.Delete(c.writes, 0, max(0, len(c.writes)+1-maxRemembered)), write)
}

func (c *carried) of(op cloud.Operation) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var secrets []string
	for _, write := range c.writes {
		if write.op == op {
			for _, secret := range write.secrets {
				secrets = append(secrets, secret.Value())
			}
		}
	}
	return secrets
}

func (c *carried) forget(op cloud.Operation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writes = slices.DeleteFunc(c.writes, func(write carriedWrite) bool { return write.op == op })
}
