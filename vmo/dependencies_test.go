package vmo_test

import (
	"errors"
	"regexp"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/vmo"
)

var entries = rapid.Custom(func(t *rapid.T) vmo.Dependency {
	return vmo.Dependency{Name: rapid.StringN(1, 4, -1).Draw(t, "name"), PoolName: rapid.SampledFrom([]string{"web", "web2", "db", "vmo"}).Draw(t, "pool")}
})

func TestListOperationsTouchOnePoolAndLeaveTheirInputAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Spare capacity shows an append in place.
		list := vmo.Dependencies(slices.Grow(rapid.SliceOfN(entries, 0, 5).Draw(t, "list"), 1))
		entry, before := entries.Draw(t, "entry"), slices.Clone(list[:cap(list)])
		var own, others vmo.Dependencies
		for _, e := range list {
			if e.PoolName == entry.PoolName {
				own = append(own, e)
			} else {
				others = append(others, e)
			}
		}

		found, ok, findErr := list.Find(entry.PoolName)
		put, putErr := list.Put(entry)
		removed := list.Remove(entry.PoolName)
		if ok != (len(own) == 1) || ok && found != own[0] || !slices.Equal(removed, others) || !slices.Equal(put.Remove(entry.PoolName), others) {
			t.Fatalf("found %v, put %v, removed %v", found, put, removed)
		}
		if twice := len(own) > 1; errors.Is(findErr, cloud.Invalid) != twice || errors.Is(putErr, cloud.Invalid) != twice || twice && !slices.Equal(put, list) {
			t.Fatalf("with %d entries: %v, %v, %v", len(own), findErr, putErr, put)
		} else if again, _, _ := put.Find(entry.PoolName); !twice && again != entry {
			t.Fatalf("put %v, found %v", entry, again)
		}

		clear(put)
		clear(removed)
		clear(list.Clone())
		if !slices.Equal(before, list[:cap(list)]) {
			t.Fatalf("the input became %v", list)
		}
	})
}

func TestNameIsLegalAndCoversWhatCannotChange(t *testing.T) {
	legal := regexp.MustCompile(`^vmo[A-Za-z0-9-]{0,52}-[0-9a-f]{8}$`)
	rapid.Check(t, func(t *rapid.T) {
		owner, pool := rapid.String().Draw(t, "owner"), rapid.StringN(0, 100, -1).Draw(t, "pool")
		name := vmo.Name(owner, pool, 0, []string{"2", "1"})
		zones := []string{"1", "2"}
		others := []string{vmo.Name(owner+"x", pool, 1, zones), vmo.Name(owner, pool+"x", 1, zones), vmo.Name(owner, pool, 2, zones), vmo.Name(owner, pool, 1, nil)}
		if !legal.MatchString(name) || name != vmo.Name(owner, pool, 1, zones) || slices.Contains(others, name) {
			t.Fatalf("%q among %q", name, others)
		}
	})
}
