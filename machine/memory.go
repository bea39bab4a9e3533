package machine

import (
	"maps"
	"sync"
	"time"

	"github.com/azpool/azpool/cloud"
)

// memory holds what a Manager did to each VM lately. Unlike a status it cannot be an old
// copy. Losing it costs requests and time.
type memory struct {
	now func() time.Time

	mu      sync.Mutex
	records map[string]record
	pruned  time.Time
}

type record struct {
	touched time.Time
	// made is when the VM's create was accepted.
	made time.Time
	// missing is the doubt of Exists, which has no status to keep it in.
	missing Doubt
	// deletion is the VM's delete, and deleted says that Azure reported it done.
	deletion cloud.Operation
	deleted  bool
	// listable says that the VM had provisioned, and was old enough for lists to show its parts.
	listable bool
}

func (m *memory) of(vm cloud.ID) record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.records[vm.Key()]
}

func (m *memory) update(vm cloud.ID, change func(*record)) {
	now := m.now()
	m.mu.Lock()
	defer m.mu.Unlock()
	if now.Sub(m.pruned).Abs() > newFor {
		maps.DeleteFunc(m.records, func(_ string, r record) bool { return now.Sub(r.touched).Abs() > newFor })
		m.pruned = now
	}
	r := m.records[vm.Key()]
	if change(&r); r == (record{touched: r.touched}) {
		delete(m.records, vm.Key())
		return
	}
	r.touched = now
	m.records[vm.Key()] = r
}

func (m *memory) set(vm cloud.ID, to record) { m.update(vm, func(r *record) { *r = to }) }
