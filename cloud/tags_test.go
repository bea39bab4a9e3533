package cloud_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/azpool/azpool/cloud"
)

func TestTagKeysMatchInAnyCase(t *testing.T) {
	tags := cloud.Tags{"Team": "Red", "empty": ""}
	if _, ok := tags.Lookup("EMPTY"); !ok || tags.Get("team") != "Red" {
		t.Errorf("keys of %v are not found in another case", tags)
	}
	if _, ok := tags.Lookup("teams"); ok {
		t.Error("an absent key is found")
	}
	if diff := cmp.Diff(cloud.Tags{"TEAM": "Blue", "empty": ""}, tags.With(cloud.Tags{"TEAM": "Blue"})); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(cloud.Tags{"Team": "Red", "empty": ""}, tags); diff != "" {
		t.Errorf("With changed its receiver:\n%s", diff)
	}
}

func TestCopiesOfNilTagsCanBeWritten(t *testing.T) {
	var none cloud.Tags
	if none.With(nil) == nil || none.Without(func(string) bool { return true }) == nil {
		t.Error("a copy is nil")
	}
}

func TestOwnershipIsExact(t *testing.T) {
	web := cloud.PoolRef{Owner: "prod", Pool: "web"}
	for _, test := range []struct {
		pool cloud.PoolRef
		tags cloud.Tags
		want bool
	}{
		{web, web.Tags(), true},
		{web, cloud.Tags{"AZPOOL-OWNER": "prod", "Azpool-Pool": "web", "team": "red"}, true},
		{web, cloud.PoolRef{Owner: "prod", Pool: "web2"}.Tags(), false},
		{web, cloud.PoolRef{Owner: "Prod", Pool: "web"}.Tags(), false},
		{web, cloud.Tags{cloud.TagOwner: "prod"}, false},
		{web, nil, false},
		{cloud.PoolRef{}, nil, false},
	} {
		if got := test.pool.Owns(test.tags); got != test.want {
			t.Errorf("%v owns %v = %t", test.pool, test.tags, got)
		}
	}
}
