package pool

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/provision"
)

type partQuery struct {
	group string
	kind  cloud.ResourceType
}

// partList is a group's parts of one kind, which its pools share.
type partList struct {
	byPool map[cloud.PoolRef][]cloud.Part
	// untagged are by the prefix that a pool's derived names have.
	untagged map[string][]cloud.Part

	// keys are those of all parts in the list.
	keys map[string]bool

	// The rest is what direct reads have added to a list of disks.
	claims *provision.Claims
	// looks has a look for each incarnation, and disklessImages those without data disks.
	looks, disklessImages *sync.Map
}

// listParts returns a list that is no older than notBefore, and its time.
func (s singles) listParts(ctx context.Context, kind cloud.ResourceType, notBefore time.Time) (partList, time.Time, error) {
	return s.listPartsIn(ctx, s.group, kind, notBefore)
}

func (p *pass) listPartsIn(ctx context.Context, group string, kind cloud.ResourceType, notBefore time.Time) (partList, time.Time, error) {
	return p.partLists.Get(ctx, partQuery{strings.ToLower(group), kind}, notBefore, p.now, func() (partList, error) {
		parts, err := p.parts.ListParts(ctx, group, kind)
		list := partList{byPool: map[cloud.PoolRef][]cloud.Part{}, untagged: map[string][]cloud.Part{}, keys: make(map[string]bool, len(parts))}
		if kind == cloud.TypeDisk {
			list.claims, list.looks, list.disklessImages = provision.NewClaims(parts), &sync.Map{}, &sync.Map{}
		}
		for _, part := range parts {
			if list.keys[part.ID.Key()] = true; !provision.Unowned(part.Tags) {
				ref := cloud.PoolRef{Owner: part.Tags.Get(cloud.TagOwner), Pool: part.Tags.Get(cloud.TagPool)}
				list.byPool[ref] = append(list.byPool[ref], part)
			} else if vm, named := provision.MachineOfDisk(part); named && kind == cloud.TypeDisk {
				prefix := strings.ToLower(vm[:strings.LastIndexByte(vm, '-')+1])
				list.untagged[prefix] = append(list.untagged[prefix], part)
			}
		}
		return list, ignoreMissingGroup(err)
	})
}
