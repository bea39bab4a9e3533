package policy

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/names"
	"github.com/azpool/azpool/internal/revision"
)

// Recipe is a blueprint without its secrets, fit to be stored.
type Recipe struct {
	Revision     string             `json:"revision"`
	Container    revision.Container `json:"kind"`
	Zones        []string           `json:"zones,omitempty"`
	FaultDomains int                `json:"faultDomains,omitempty"`
	Template     cloud.Template     `json:"template"`
	// Digest tells two recipes of one revision apart.
	Digest string `json:"digest"`
}

// NewRecipe leaves out what a later spec is to supply.
func NewRecipe(b *Blueprint) *Recipe {
	r := &Recipe{Revision: b.Revision, Container: b.Container, Zones: b.Zones, FaultDomains: b.FaultDomains, Template: withSecretsOf(cloud.Template{}, b.Template)}
	r.Template.BootstrapRevision = ""
	text, _ := json.Marshal(r) // Only an override could fail, and those are left out.
	r.Digest = names.Hash(8, string(text))
	return r
}

// withSecretsOf returns a template with all that may hold a secret, and the tags, taken from another.
func withSecretsOf(from, t cloud.Template) cloud.Template {
	t.CustomData, t.UserData, t.AdminPassword, t.Overrides, t.Tags = from.CustomData, from.UserData, from.AdminPassword, from.Overrides, from.Tags
	t.Extensions = from.Extensions
	return t
}

// completedBy returns the recipe's blueprint with the wanted one's secrets. That is of the recipe's revision only
// if bootstrapRevision and the overrides that replace nodes are what they were, and is nil otherwise.
func (r *Recipe) completedBy(wanted *Blueprint) *Blueprint {
	t := withSecretsOf(wanted.Template, r.Template)
	t.BootstrapRevision = wanted.Template.BootstrapRevision
	b := NewBlueprint(revision.Shape{Container: r.Container, Zones: r.Zones, FaultDomains: r.FaultDomains, Template: t})
	if b.Revision != r.Revision {
		return nil
	}
	return &b
}

// noteLastGood records the wanted blueprint once its machines serve and no rollout is under way. In one that
// began without a record, it records what can be told from the old machines while they last.
func (d *Decision) noteLastGood(s *State) {
	switch recipe := d.cfg.Recipe; {
	case recipe == nil || d.cfg.Leaving() || s.LastGood != nil && (s.LastGood.Digest == recipe.Digest || s.Trial.Key != ""):
	case s.Trial.Key != "":
		if b := d.lastGood(); b != nil && !b.unwritable && b != d.cfg.Previous {
			s.LastGood = NewRecipe(b)
		}
	// A standby is parked only once it has been Ready.
	case d.count(func(m *member) bool { return m.Ready && m.Outdated == "" }) > 0 || slices.ContainsFunc(d.standbys, d.canStart):
		s.LastGood = recipe
	}
}

// hasRun reports whether machines of a blueprint are known to have served.
func (d *Decision) hasRun(b *Blueprint) bool {
	return d.State.LastGood != nil && d.State.LastGood.Revision == b.Revision || d.isServing(b)
}

// ZonesOfSize are those in which the pool has had machines of a size, with "" for no zone.
func (d *Decision) ZonesOfSize(size string) (zones []string) {
	if r := d.State.LastGood; r != nil && strings.EqualFold(r.Template.Size, size) {
		zones = append([]string{""}, r.Zones...)
	}
	for _, m := range d.members {
		if m.vm.EverReady && strings.EqualFold(m.vm.Size, size) && !slices.Contains(zones, m.Zone) {
			zones = append(zones, m.Zone)
		}
	}
	return zones
}

func (d *Decision) isServing(b *Blueprint) bool {
	return slices.ContainsFunc(d.members, func(m *member) bool { return m.Ready && m.snapshot.Revision.Revision == b.Revision })
}

// lastGood returns a blueprint other than the target that has worked and that the pool can make machines from, or nil.
// Status may be of any age, so one whose machines serve comes first.
func (d *Decision) lastGood() *Blueprint {
	known := slices.DeleteFunc(d.earlierBlueprints(), func(b *Blueprint) bool {
		// A group that is only out of models leads to a successor.
		fits, _ := bestHolder(d.cfg, d.snap.Groups, b, d.in.Holds, false)
		homeless := d.can.HoldsModel && len(d.snap.Groups) > 0 && fits == nil
		// With no machine left to tell, a model that the target has not replaced is the best guess.
		guess := b.unwritable && d.count(isAvailable) == 0
		return b.Revision == d.target.Revision || !d.hasRun(b) && !guess || homeless
	})
	// An image may have been retired since.
	if usable := slices.DeleteFunc(slices.Clone(known), func(b *Blueprint) bool { return d.refusalOf(b).Failures > 0 }); len(usable) > 0 {
		known = usable
	}
	if len(known) == 0 {
		return nil
	}
	return known[max(0, slices.IndexFunc(known, d.isServing))]
}

// earlierBlueprints are those that can be pieced together, the ones with the freshest secrets first.
func (d *Decision) earlierBlueprints() (all []*Blueprint) {
	if r := d.State.LastGood; r != nil {
		all = append(all, r.completedBy(d.target))
	}
	// Most rollouts change only what a machine shows of itself.
	old, seen := d.filter(func(m *member) bool { return m.Ready && m.Outdated != "" }), map[string]bool{}
	slices.SortStableFunc(old, byAge)
	for _, m := range old {
		made := m.snapshot.Revision.Revision
		if seen[made] {
			continue
		}
		seen[made] = true
		for _, size := range []string{d.target.Template.Size, m.vm.Size} {
			r := NewRecipe(d.target)
			r.Revision, r.Template.Size, r.Template.Image = made, size, m.vm.Image
			all = append(all, r.completedBy(d.target))
		}
	}
	all = append(all, d.cfg.Previous)
	for _, g := range d.snap.Groups {
		if d.can.HoldsModel && g.Shape.Template.Size != "" {
			all = append(all, asItStands(g))
		}
	}
	return slices.DeleteFunc(all, func(b *Blueprint) bool { return b == nil })
}

// asItStands is a group's model with the secrets that it has, which no read shows.
func asItStands(g *inventory.Group) *Blueprint {
	return &Blueprint{Shape: g.Shape, Stamp: revision.Read(g.Tags), unwritable: true}
}
