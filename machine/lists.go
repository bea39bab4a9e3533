package machine

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/provision"
)

const listLifetime = 15 * time.Second

// partLists lets machines that are deleted together share the lists that confirm
// it. A list only tells what to read: nothing is deleted on its word.
type partLists struct {
	backend cloud.Parts
	now     func() time.Time

	mu    sync.Mutex
	lists map[listKey]partList
}

type listKey struct {
	group string
	kind  cloud.ResourceType
}

type partList struct {
	asked time.Time
	parts []cloud.Part
	// claims is set for disks.
	claims *provision.Claims
}

// since returns a recent list that was asked for after the given time. The result
// is shared and must not be modified.
func (l *partLists) since(ctx context.Context, after time.Time, group string, kind cloud.ResourceType) (partList, error) {
	key, now := listKey{strings.ToLower(group), kind}, l.now()
	l.mu.Lock()
	maps.DeleteFunc(l.lists, func(_ listKey, list partList) bool { return now.Sub(list.asked).Abs() > listLifetime })
	list, ok := l.lists[key]
	l.mu.Unlock()
	if ok && list.asked.After(after) {
		return list, nil
	}

	parts, err := l.backend.ListParts(ctx, group, kind)
	if err != nil {
		return partList{}, err
	}
	if list = (partList{asked: now, parts: parts}); kind == cloud.TypeDisk {
		list.claims = provision.NewClaims(parts)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lists[key] = list
	return list, nil
}

// claims returns what is known of a group's disks. Without a list, each disk is read.
func (l *partLists) claims(ctx context.Context, group string) *provision.Claims {
	if list, err := l.since(ctx, time.Time{}, group, cloud.TypeDisk); err == nil {
		return list.claims
	}
	return provision.NewClaims(nil)
}
