package world

import (
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"
)

const (
	// usualStaleness bounds the age of a stale list that was given none.
	usualStaleness = 30 * time.Second
	// MaxStaleness is as far back as a list can look.
	MaxStaleness = 24 * time.Hour
	// historyKept also covers the later pages of a stale list.
	historyKept = MaxStaleness + 2*time.Minute
)

// record is what reads show of a resource, now and in the recent past. The maps
// and slices in it are replaced, never modified, so versions can share them.
type record[T any] struct {
	key        string
	shown      T
	born, died time.Duration
	gone       bool
	past       []version[T]
}

type version[T any] struct {
	until time.Duration
	shown T
}

// edit keeps the present version for stale lists and returns it for changing.
func (r *record[T]) edit(now time.Duration) *T {
	if now > r.born && (len(r.past) == 0 || r.past[len(r.past)-1].until < now) {
		r.past = append(r.past[r.versionAt(now-historyKept):], version[T]{now, r.shown})
	}
	return &r.shown
}

// at returns the resource as it was, or nil if it did not exist then.
func (r *record[T]) at(t time.Duration) *T {
	if t < r.born || r.gone && t >= r.died {
		return nil
	}
	if i := r.versionAt(t); i < len(r.past) {
		return &r.past[i].shown
	}
	return &r.shown
}

func (r *record[T]) versionAt(t time.Duration) int {
	return sort.Search(len(r.past), func(i int) bool { return t < r.past[i].until })
}

// index is records in order of key. A reused key occurs once for each life.
type index[T any] []*record[T]

func (x index[T]) firstAfter(key string) int {
	return sort.Search(len(x), func(i int) bool { return x[i].key > key })
}

func (x *index[T]) add(r *record[T]) { *x = slices.Insert(*x, x.firstAfter(r.key), r) }

// bury ends a record's life, and takes it out of its indexes once no list can show it.
func bury[T any](w *World, r *record[T], indexes ...*index[T]) {
	r.gone, r.died = true, w.now
	w.after(historyKept, func() {
		r.past = nil
		for _, x := range indexes {
			for i := x.firstAfter(r.key) - 1; i >= 0 && (*x)[i].key == r.key; i-- {
				if (*x)[i] == r {
					*x = slices.Delete(*x, i, i+1)
					break
				}
			}
		}
	})
}

// cursor is a decoded continuation key.
type cursor struct {
	page int
	// snapshot is the time that a stale list shows. Other lists are live, so a
	// resource can change between their pages.
	snapshot time.Duration
	stale    bool
	last     string
}

func parseCursor(key string) (cursor, bool) {
	if key == "" {
		return cursor{page: 1}, true
	}
	fields := strings.SplitN(key, "!", 3)
	if len(fields) != 3 {
		return cursor{page: 1}, false
	}
	page, err := strconv.ParseUint(fields[0], 10, 30)
	if err != nil || page < 2 {
		return cursor{page: 1}, false
	}
	snapshot, err := strconv.ParseInt(fields[1], 10, 64)
	return cursor{int(page), time.Duration(snapshot), fields[1] != "", fields[2]}, err == nil || fields[1] == ""
}

func (c cursor) next(last string) string {
	snapshot := ""
	if c.stale {
		snapshot = strconv.FormatInt(int64(c.snapshot), 10)
	}
	return fmt.Sprintf("%d!%s!%s", c.page+1, snapshot, last)
}

// PageNumber returns the number of the page that a continuation key leads to.
func PageNumber(key string) int {
	c, _ := parseCursor(key)
	return c.page
}

// page lists the records whose keys start with prefix. finish completes each
// item, given the time that the list shows.
func page[T any](c *Call, x index[T], prefix, key string, finish func(*T, time.Duration)) (Page[T], *Error) {
	at, ok := parseCursor(key)
	if !ok {
		return Page[T]{}, invalidParameter("$skiptoken", "The continuation token is not valid.")
	}
	if key == "" && c.staleBy > 0 {
		c.w.recordFault(c.staleFault)
		at.stale, at.snapshot = true, c.w.now-c.staleBy
	}
	if !at.stale {
		at.snapshot = c.w.now
	}
	rest := x[x.firstAfter(max(prefix, at.last)):]
	rest = rest[:sort.Search(len(rest), func(i int) bool { return !strings.HasPrefix(rest[i].key, prefix) })]
	result := Page[T]{Items: make([]T, 0, min(len(rest), c.w.options.PageSize))}
	for _, r := range rest {
		shown := r.at(at.snapshot)
		if shown == nil {
			continue
		}
		if len(result.Items) == c.w.options.PageSize {
			result.Next = at.next(at.last)
			break
		}
		result.Items, at.last = append(result.Items, *shown), r.key
		finish(&result.Items[len(result.Items)-1], at.snapshot)
	}
	return result, nil
}
