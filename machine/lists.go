package machine

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/azpool/azpool/cloud"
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
}

// since returns a recent list that was asked for after the given time. The result
// is shared and must not be modified.
func (l *partLists) since(ctx context.Context, after time.Time, group string, kind cloud.ResourceType) ([]cloud.Part, error) {
	key, now := listKey{strings.ToLower(group), kind}, l.now()
	l.mu.Lock()
	maps.DeleteFunc(l.lists, func(_ listKey, list partList) bool { return now.Sub(list.asked).Abs() > listLifetime })
	list, ok := l.lists[key]
	l.mu.Unlock()
	if ok && list.asked.After(after) {
		return list.parts, nil
	}

	parts, err := l.backend.ListParts(ctx, group, kind)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lists[key] = partList{now, parts}
	return parts, nil
}
