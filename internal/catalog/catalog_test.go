package catalog_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/catalog"
)

type source struct {
	cloud.Catalog
	sizes []cloud.Size
	err   error
	lists int
	now   time.Time
}

func (s *source) ListSizes(context.Context, string) ([]cloud.Size, error) {
	s.lists++
	return s.sizes, s.err
}

func newCache() (*source, *catalog.Cache) {
	s := &source{sizes: []cloud.Size{{Name: "Standard_D2", Zones: []string{"1"}}}, now: time.Unix(1e9, 0)}
	return s, catalog.New(s, func() time.Time { return s.now })
}

func TestConcurrentCallersShareOneListPerRegion(t *testing.T) {
	s, cache := newCache()
	var group sync.WaitGroup
	for range 20 {
		group.Go(func() {
			size, err := cache.Size(t.Context(), "westeurope", "standard_d2")
			if err != nil || size.Zones[0] != "1" {
				t.Errorf("Size = %v, %v", size, err)
				return
			}
			size.Zones[0] = "the caller's own"
		})
	}
	group.Wait()
	if _, err := cache.Size(t.Context(), "eastus", "Standard_D2"); err != nil || s.lists != 2 {
		t.Errorf("%d lists for two regions, %v", s.lists, err)
	}
}

func TestWhenTheListIsReadAgain(t *testing.T) {
	s, cache := newCache()
	throttled := &cloud.Error{Kind: cloud.Throttled, RetryAfter: 2 * time.Minute}
	for _, step := range []struct {
		what    string
		after   time.Duration
		failure error
		size    string
		want    error
		lists   int
	}{
		{"a failure", 0, throttled, "Standard_D2", cloud.Throttled, 1},
		{"within its Retry-After", time.Minute, nil, "Standard_D2", cloud.Throttled, 1},
		{"after it", time.Minute, nil, "Standard_D2", nil, 2},
		{"an absent size", 0, nil, "Standard_X", cloud.Invalid, 2},
		{"an hour on", time.Hour, nil, "Standard_D2", nil, 2},
		{"the absent size an hour on", 0, nil, "Standard_X", cloud.Invalid, 3},
		{"an expired list that cannot be renewed", 7 * time.Hour, throttled, "Standard_D2", nil, 4},
		{"absence from that list", 0, nil, "Standard_X", cloud.Throttled, 4},
	} {
		s.now, s.err = s.now.Add(step.after), step.failure
		if _, err := cache.Size(t.Context(), "westeurope", step.size); !errors.Is(err, step.want) || s.lists != step.lists {
			t.Errorf("%s: got %v after %d lists, want %v after %d", step.what, err, s.lists, step.want, step.lists)
		}
	}
}

func TestEmptyListCondemnsNoSize(t *testing.T) {
	s, cache := newCache()
	s.sizes = nil
	if _, err := cache.Size(t.Context(), "westeurope", "Standard_D2"); !errors.Is(err, cloud.UnknownOutcome) {
		t.Errorf("got %v", err)
	}
}

func TestCheckNamesEachMissingCapability(t *testing.T) {
	template := cloud.Template{
		AcceleratedNetworking: true, UltraSSD: true, Security: cloud.Security{EncryptionAtHost: true},
		OSDisk: cloud.OSDisk{Ephemeral: cloud.CacheDisk, Type: "Premium_LRS"}, DataDisks: []cloud.DataDisk{{Type: "PremiumV2_LRS"}},
	}
	zones := []string{"1", "2"}
	for _, test := range []struct {
		size cloud.Size
		want []string
	}{
		{cloud.Size{Zones: zones, UltraSSDZones: zones, AcceleratedNetworking: true, EphemeralOSDisk: true, EncryptionAtHost: true, PremiumStorage: true}, nil},
		{cloud.Size{Restricted: true}, []string{"template.size"}},
		{cloud.Size{Zones: zones[:1]}, []string{
			"template.ultraSSD", "zones", "template.acceleratedNetworking", "template.osDisk.ephemeral",
			"template.security.encryptionAtHost", "template.osDisk.type", "template.dataDisks[0].type",
		}},
	} {
		var got []string
		for _, err := range catalog.Check(test.size, template, zones) {
			fault, _ := errors.AsType[*cloud.FieldError](err)
			got = append(got, fault.Field)
		}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%+v (-want +got):\n%s", test.size, diff)
		}
	}
}
