package vmo

import (
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/provision"
)

// Name derives the name of a pool's VMO, at most 64 characters long. It covers
// all that Azure cannot change on a set, so a repeated create collides and a
// successor does not. Zero fault domains mean one.
func Name(owner, pool string, faultDomains int, zones []string) string {
	return provision.VMOName(cloud.PoolRef{Owner: owner, Pool: pool}, faultDomains, zones)
}

// Shape is all that one VMO is made from.
type Shape struct {
	ResourceGroup, Location string
	Pool                    cloud.PoolRef
	// FaultDomains defaults to 1.
	FaultDomains int
	Zones        []string
	// Tags go on the set beside the owner tags.
	Tags cloud.Tags
}

// Desired returns the set to create at the time now: Flexible, without a VM
// profile, under its derived name and tagged as the pool's.
func Desired(subscription string, shape Shape, now time.Time) cloud.ScaleSet {
	name := Name(shape.Pool.Owner, shape.Pool.Pool, shape.FaultDomains, shape.Zones)
	return cloud.ScaleSet{
		ID:            cloud.NewID(subscription, shape.ResourceGroup, cloud.TypeScaleSet, name),
		Location:      shape.Location,
		Orchestration: cloud.Flexible,
		Zones:         sorted(shape.Zones),
		FaultDomains:  max(shape.FaultDomains, 1),
		Tags:          shape.Tags.With(provision.OwnerTags(shape.Pool, now)),
	}
}

func sorted(zones []string) []string { return slices.Sorted(slices.Values(zones)) }
