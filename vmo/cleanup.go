package vmo

import (
	"context"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/provision"
)

// Cleanup deletes the owner's VMOs that are unwanted and empty: those of pools that
// the spec no longer has, and those that a successor replaced. It is done when they
// are gone, and only then drops a removed pool's entry. One failure does not stop
// the rest, and a missing resource group is not an error.
func (m *Manager) Cleanup(ctx context.Context, spec Spec, list Dependencies) (Result, error) {
	return m.begin(spec, list).clean(ctx, m.grace)
}

// Delete is Cleanup for an owner that is being deleted: no VMO is wanted, however
// young. It ignores the spec's pools.
func (m *Manager) Delete(ctx context.Context, spec Spec, list Dependencies) (Result, error) {
	spec.Pools = nil
	return m.begin(spec, list).clean(ctx, 0)
}

func (p *pass) clean(ctx context.Context, grace time.Duration) (Result, error) {
	if !p.listSets(ctx) {
		return p.end()
	}
	stored := p.result.Dependencies
	p.result.Dependencies = slices.DeleteFunc(stored.Clone(), func(entry Dependency) bool {
		return p.spec.poolIndex(entry.PoolName) < 0 && p.removeRecorded(ctx, entry)
	})
	for _, set := range p.sets {
		listed := slices.ContainsFunc(stored, func(entry Dependency) bool { return entry.ID.Equal(set.ID) })
		if p.stopped || listed || !p.unwanted(set) {
			continue
		}
		if left := provision.CreatedAt(set.Created, set.Tags).Add(grace).Sub(p.now()); grace > 0 && left > 0 {
			p.wait(left, "%s is unwanted but younger than %s", set.ID.Name(), grace)
			continue
		}
		p.remove(ctx, set.ID)
	}
	return p.end()
}

// removeRecorded reports whether a removed pool's entry can be dropped.
func (p *pass) removeRecorded(ctx context.Context, entry Dependency) bool {
	if p.stopped {
		return false
	}
	_, found, err := p.lookUp(ctx, entry.ID)
	if err != nil {
		p.fail(ctx, err)
		return false
	}
	return !found || p.remove(ctx, entry.ID)
}

// remove reports whether the set is gone or is not for us to delete.
func (p *pass) remove(ctx context.Context, id cloud.ID) bool {
	outcome, err := provision.RemoveVMO(ctx, p.backend, id, p.unwanted)
	switch {
	case err != nil:
		p.fail(ctx, err)
	case outcome == provision.Gone || outcome == provision.Foreign || outcome == provision.Untagged:
		return true
	default:
		p.wait(outcome.Delay(), "%s is %s", id.Name(), outcome)
	}
	return false
}

// unwanted reports whether a set is a VMO of ours that no pool needs. In doubt, it
// is needed.
func (p *pass) unwanted(set cloud.ScaleSet) bool {
	if !provision.IsVMO(set) || set.Tags.Get(cloud.TagOwner) != p.spec.Owner {
		return false
	}
	i := p.spec.poolIndex(set.Tags.Get(cloud.TagPool))
	if i < 0 {
		return true
	}
	shape, err := p.spec.shape(i)
	if err != nil {
		return false
	}
	entry, _, err := p.result.Dependencies.Find(shape.Pool.Pool)
	if err != nil || entry.ID.Equal(set.ID) {
		return false
	}
	if fits, err := shape.fits(set); err != nil || !fits {
		return err == nil
	}
	// It could serve the pool, so it is spare only beside a recorded set that does.
	return slices.ContainsFunc(p.sets, func(other cloud.ScaleSet) bool {
		fits, _ := shape.fits(other)
		return fits && shape.mayUse(other) && other.ID.Equal(entry.ID) && other.Provisioning == cloud.Succeeded
	})
}
