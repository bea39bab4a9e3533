package azure

import (
	"slices"
	"strings"
	"sync"
	"unique"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/scrub"
)

const maxDetails = 3

// secretsIn lists the secrets of a request's body.
func secretsIn(body document) []string {
	var secrets []string
	body.walk(func(path string, value any) {
		if text, ok := value.(string); ok && slices.ContainsFunc(strings.Split(path, "."), scrub.IsSecretField) {
			secrets = append(secrets, scrub.WithPlainText(text)...)
		}
	})
	return secrets
}

// carries lists all that an answer to the request must not repeat.
func (r request) carries() []string { return append(secretsIn(r.body), r.secrets...) }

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
