package pool

import (
	"slices"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/revision"
)

// unwantedIdentities returns those that an earlier spec put on a set and the target lacks.
func (u uniform) unwantedIdentities(set *scaleSet) (unwanted cloud.Identity, found bool) {
	if set.Template == nil || !set.Template.Identity.SystemAssigned && len(set.Template.Identity.UserAssignedIDs) == 0 {
		return unwanted, false
	}
	kept, _ := revision.KeepLinks(set.ScaleSet, u.target.Template)
	have := set.Template.Identity
	unwanted.SystemAssigned = have.SystemAssigned && !kept.Identity.SystemAssigned
	unwanted.UserAssignedIDs = slices.DeleteFunc(slices.Clone(have.UserAssignedIDs), func(id cloud.ID) bool {
		return slices.ContainsFunc(kept.Identity.UserAssignedIDs, id.Equal)
	})
	return unwanted, unwanted.SystemAssigned || len(unwanted.UserAssignedIDs) > 0
}

// withIdentitiesInUse is the target's template with the identities that old instances still use.
// An identity belongs to the set and not to its model, so taking it away takes it from them all.
func (u uniform) withIdentitiesInUse(set *scaleSet) cloud.Template {
	t := u.target.Template
	if unwanted, found := u.unwantedIdentities(set); found && u.mayHoldOld(set) {
		t.Identity.SystemAssigned = t.Identity.SystemAssigned || unwanted.SystemAssigned
		t.Identity.UserAssignedIDs = slices.Concat(t.Identity.UserAssignedIDs, unwanted.UserAssignedIDs)
	}
	return t
}

// identitiesAreSpent reports whether a set has identities that no instance needs any more.
func (u uniform) identitiesAreSpent(set *scaleSet) bool {
	_, found := u.unwantedIdentities(set)
	return found && !u.mayHoldOld(set)
}

func (u uniform) mayHoldOld(set *scaleSet) bool {
	return set.unlisted+u.hidden(set) > 0 || slices.ContainsFunc(u.members, func(m *member) bool {
		return isInstanceOf(m.vm.ID, set.ID) && (m.Outdated != "" || m.vm.Created.IsZero() && m.vm.Missing)
	})
}
