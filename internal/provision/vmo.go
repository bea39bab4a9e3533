package provision

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/names"
)

// maxVMOStem leaves room for a hash in a set's name of 64 characters.
const maxVMOStem = 55

// VMOShape is all that Azure cannot change on a VMO.
type VMOShape struct {
	// FaultDomains defaults to 1.
	FaultDomains int
	Zones        []string
}

// UsualVMOShapes are those that a pool can have in a region of three zones.
func UsualVMOShapes() []VMOShape {
	return []VMOShape{
		{1, nil}, {2, nil}, {3, nil},
		{1, []string{"1"}}, {1, []string{"2"}}, {1, []string{"3"}},
		{1, []string{"1", "2"}}, {1, []string{"1", "3"}}, {1, []string{"2", "3"}}, {1, []string{"1", "2", "3"}},
	}
}

// VMOName derives the name of a pool's VMO from its shape.
func VMOName(pool cloud.PoolRef, faultDomains int, zones []string) string {
	identity := append([]string{pool.Owner, pool.Pool, strconv.Itoa(max(faultDomains, 1))}, sorted(zones)...)
	return names.Fit("vmo-"+pool.Pool, "", maxVMOStem) + "-" + names.Hash(8, identity...)
}

// Fit says whether a Flexible set has a wanted shape.
type Fit int

// The answers. FitUnknown must lead to neither a second set nor a delete.
const (
	FitUnknown Fit = iota
	Fits
	Differs
)

// FitOfVMO judges one or more readings of a pool's Flexible set, of which any may lack a
// field. A set without zones looks like a reply that left them out, so it takes a derived
// name or a second reading to tell that it has none.
func FitOfVMO(pool cloud.PoolRef, want VMOShape, readings ...cloud.ScaleSet) Fit {
	var have VMOShape
	var id cloud.ID
	for _, set := range readings {
		if id, have.FaultDomains = set.ID, cmp.Or(have.FaultDomains, set.FaultDomains); len(have.Zones) == 0 {
			have.Zones = set.Zones
		}
	}
	sameZones := func(zones []string) bool { return slices.Equal(sorted(zones), sorted(want.Zones)) }
	switch {
	case have.FaultDomains != 0 && have.FaultDomains != max(want.FaultDomains, 1), len(have.Zones) > 0 && !sameZones(have.Zones):
		return Differs
	case have.FaultDomains == 0:
		return FitUnknown
	case len(have.Zones) > 0:
		return Fits
	}

	named := func(shape VMOShape) bool {
		return id.Equal(cloud.NewID(id.Subscription(), id.Group(), cloud.TypeScaleSet, VMOName(pool, shape.FaultDomains, shape.Zones)))
	}
	derived := named(want)
	switch {
	case !derived && slices.ContainsFunc(UsualVMOShapes(), func(shape VMOShape) bool { return !sameZones(shape.Zones) && named(shape) }):
		return Differs
	case len(want.Zones) == 0:
		return Fits
	case !derived && len(readings) > 1:
		return Differs
	}
	return FitUnknown
}

func sorted(zones []string) []string { return slices.Sorted(slices.Values(zones)) }
