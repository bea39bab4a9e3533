package revision_test

import (
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/revision"
)

func TestApplyTags(t *testing.T) {
	var have cloud.Tags
	for _, step := range []struct {
		name                string
		foreign, spec, want cloud.Tags
		changed             bool
	}{
		{"nothing to apply", cloud.Tags{"theirs": "x"}, nil, cloud.Tags{"theirs": "x"}, false},
		{"adds", nil, cloud.Tags{"a": "1", "b": "2"}, cloud.Tags{"theirs": "x", "a": "1", "b": "2"}, true},
		{"does not fight a policy", cloud.Tags{"A": "edited"}, cloud.Tags{"a": "1", "b": "2"}, cloud.Tags{"theirs": "x", "A": "edited", "b": "2"}, false},
		{"removes ours in any case", nil, cloud.Tags{"b": "3"}, cloud.Tags{"theirs": "x", "b": "3"}, true},
		{"removes the last", nil, nil, cloud.Tags{"theirs": "x"}, true},
	} {
		have = have.With(step.foreign)
		before := maps.Clone(have)
		got, changed := revision.ApplyTags(have, step.spec)
		if !maps.Equal(before, have) {
			t.Errorf("%s: the input was modified", step.name)
		}
		visible := got.Without(func(key string) bool { return key == revision.TagTags && len(step.spec) > 0 })
		if diff := cmp.Diff(step.want, visible); diff != "" || changed != step.changed {
			t.Errorf("%s: changed=%t\n%s", step.name, changed, diff)
		}
		have = got
	}
}

func TestKeepLinks(t *testing.T) {
	links := func(system bool, ids ...cloud.ID) cloud.Template {
		return cloud.Template{BackendPoolIDs: ids, ApplicationSecurityGroupIDs: ids, Identity: cloud.Identity{SystemAssigned: system, UserAssignedIDs: ids}}
	}
	for name, tc := range map[string]struct{ applied, seen, spec, want cloud.Template }{
		"keeps theirs":             {links(false, "a"), links(true, "a", "theirs"), links(false, "a"), links(true, "a", "theirs")},
		"drops ours in any case":   {links(true, "a"), links(true, "A", "theirs"), links(false, "b"), links(false, "b", "theirs")},
		"lists a shared link once": {links(false), links(false, "THEIRS"), links(false, "theirs"), links(false, "theirs")},
	} {
		_, tags := revision.KeepLinks(cloud.ScaleSet{}, tc.applied)
		got, _ := revision.KeepLinks(cloud.ScaleSet{Tags: tags, Template: &tc.seen}, tc.spec)
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
