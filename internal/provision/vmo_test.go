package provision_test

import (
	"testing"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/provision"
)

func TestAFieldThatAReplyLacksIsUnknownNotDifferent(t *testing.T) {
	pool := cloud.PoolRef{Owner: "prod", Pool: "web"}
	regional, zonal := provision.VMOShape{}, provision.VMOShape{Zones: []string{"2", "1"}}
	regionalName, zonalName := provision.VMOName(pool, 1, nil), provision.VMOName(pool, 1, zonal.Zones)
	type readings = []cloud.ScaleSet
	read := func(name string, faultDomains int, zones ...string) cloud.ScaleSet {
		return cloud.ScaleSet{ID: cloud.NewID("s", "g", cloud.TypeScaleSet, name), FaultDomains: faultDomains, Zones: zones}
	}
	for name, test := range map[string]struct {
		shape provision.VMOShape
		seen  readings
		want  provision.Fit
	}{
		"whole":                      {zonal, readings{read("any", 1, "1", "2")}, provision.Fits},
		"no zones wanted":            {regional, readings{read("any", 1)}, provision.Fits},
		"other zones":                {zonal, readings{read("any", 0, "3")}, provision.Differs},
		"other count":                {regional, readings{read("any", 2)}, provision.Differs},
		"count left out":             {provision.VMOShape{FaultDomains: 2}, readings{read("any", 0)}, provision.FitUnknown},
		"zones left out":             {zonal, readings{read("any", 1)}, provision.FitUnknown},
		"no zones, twice":            {zonal, readings{read("any", 1), read("any", 1)}, provision.Differs},
		"named for zones, twice":     {zonal, readings{read(zonalName, 1), read(zonalName, 1)}, provision.FitUnknown},
		"named for no zones":         {zonal, readings{read(regionalName, 1)}, provision.Differs},
		"named for unwanted zones":   {regional, readings{read(zonalName, 1)}, provision.Differs},
		"readings that fill the gap": {zonal, readings{read("any", 1), read("any", 0, "1", "2")}, provision.Fits},
		"no reading":                 {regional, nil, provision.FitUnknown},
	} {
		if got := provision.FitOfVMO(pool, test.shape, test.seen...); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}
