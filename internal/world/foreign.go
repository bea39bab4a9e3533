package world

import (
	"cmp"
	"slices"
	"strings"

	"github.com/azpool/azpool/cloud"
)

// holding is a tag, extension, identity or backend pool that a resource has.
type holding struct{ kind, name string }

// foreign lists a resource's holdings that other writers added.
type foreign []holding

func holdings(tags cloud.Tags, extensions []string, identities, backendPools []cloud.ID) []holding {
	var all []holding
	for key := range tags {
		if key = strings.ToLower(key); !strings.HasPrefix(key, cloud.TagPrefix) {
			all = append(all, holding{"tag", key})
		}
	}
	slices.SortFunc(all, func(a, b holding) int { return cmp.Compare(a.name, b.name) })
	for _, name := range extensions {
		all = append(all, holding{"extension", strings.ToLower(name)})
	}
	for _, id := range identities {
		all = append(all, holding{"identity", id.Key()})
	}
	for _, id := range backendPools {
		all = append(all, holding{"backend pool", id.Key()})
	}
	return all
}

func tagHoldings(tags cloud.Tags) []holding { return holdings(tags, nil, nil, nil) }
func partHoldings(p Part) []holding         { return holdings(p.Tags, nil, nil, p.BackendPoolIDs) }

func setHoldings(s ScaleSet) []holding {
	if s.Model == nil {
		return tagHoldings(s.Tags)
	}
	return holdings(s.Tags, s.Model.Extensions, s.Template.Identity.UserAssignedIDs, s.Template.BackendPoolIDs)
}

// review follows a write. What another writer added becomes foreign, and what a
// pool removed of that is a violation.
func (c *Call) review(f *foreign, id cloud.ID, owner cloud.PoolRef, before, after []holding) {
	*f = slices.DeleteFunc(*f, func(h holding) bool {
		if slices.Contains(after, h) {
			return false
		}
		managed := func(key string) bool { return h == holding{"tag", strings.ToLower(key)} }
		if b := c.budget(owner); b != nil && !slices.ContainsFunc(b.ManagedTags, managed) {
			c.w.violate(RuleForeignLost, owner, id, "lost another writer's %s %s", h.kind, h.name)
		}
		return true
	})
	if c.charged {
		return
	}
	for _, h := range after {
		if !slices.Contains(before, h) {
			*f = append(*f, h)
		}
	}
}
