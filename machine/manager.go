package machine

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/catalog"
	"github.com/azpool/azpool/internal/provision"
)

const (
	pollDelay  = 10 * time.Second
	retryDelay = 15 * time.Second
)

// Options adjust a Manager. The zero value is ready for use.
type Options struct {
	// Clock defaults to the backend's, if it keeps one, and else to real time.
	Clock cloud.Clock
}

// Manager runs single machines. It is safe for concurrent use on different
// machines. No method waits for Azure to finish a write.
type Manager struct {
	backend provision.Backend
	now     func() time.Time
	// sizes is nil if the backend has no catalog.
	sizes *catalog.Cache
}

// New returns a Manager on a backend that has the capabilities [cloud.Machines]
// and [cloud.Parts]. With [cloud.Catalog], each size is checked before it is used.
// opts may be nil.
func New(backend cloud.Cloud, opts *Options) (*Manager, error) {
	if backend == nil {
		return nil, errors.New("machine: the backend is nil")
	}
	capable, ok := backend.(provision.Backend)
	if !ok {
		return nil, fmt.Errorf("machine: the backend %T lacks cloud.Machines or cloud.Parts", backend)
	}
	if opts == nil {
		opts = &Options{}
	}
	m := &Manager{backend: capable, now: provision.Now(backend, opts.Clock)}
	if source, ok := backend.(cloud.Catalog); ok {
		m.sizes = catalog.New(source, m.now)
	}
	return m, nil
}

func merge(errs []error) error { return multierror.Append(nil, errs...).ErrorOrNil() }
