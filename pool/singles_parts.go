package pool

import (
	"context"
	"slices"
	"strings"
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
}

// sharedParts is a backend for one sweep, whose lists hold only what may be the pool's.
type sharedParts struct {
	provision.Backend
	pool      singles
	notBefore time.Time
	// oldest is the time of the oldest list that it has served.
	oldest time.Time
}

func (s *sharedParts) ListParts(ctx context.Context, group string, kind cloud.ResourceType) ([]cloud.Part, error) {
	list, at, err := s.pool.partLists.Get(ctx, partQuery{strings.ToLower(group), kind}, s.notBefore, s.pool.now, func() (partList, error) {
		parts, err := s.Backend.ListParts(ctx, group, kind)
		list := partList{map[cloud.PoolRef][]cloud.Part{}, map[string][]cloud.Part{}}
		for _, part := range parts {
			if !provision.Unowned(part.Tags) {
				ref := cloud.PoolRef{Owner: part.Tags.Get(cloud.TagOwner), Pool: part.Tags.Get(cloud.TagPool)}
				list.byPool[ref] = append(list.byPool[ref], part)
			} else if vm, derived := provision.MachineOfDisk(part); derived {
				prefix := strings.ToLower(vm[:strings.LastIndexByte(vm, '-')+1])
				list.untagged[prefix] = append(list.untagged[prefix], part)
			}
		}
		return list, err
	})
	if err == nil && at.Before(s.oldest) {
		s.oldest = at
	}
	return slices.Concat(list.byPool[s.pool.cfg.ref], list.untagged[s.pool.namePrefix()]), err
}
