package catalog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/template"
)

// Check returns a [*cloud.FieldError] for each thing that a normalized template
// and its zones ask for and the size lacks.
func Check(size cloud.Size, t cloud.Template, zones []string) []error {
	var f template.Faults
	if size.Restricted {
		f.Add("template.size", "%s is closed to this subscription in this region", size.Name)
		return f.Errors
	}
	for _, zone := range zones {
		if !slices.Contains(size.Zones, zone) {
			f.Add("zones", "%s is not offered in zone %s; its zones are %v", size.Name, zone, size.Zones)
		} else if t.UltraSSD && !slices.Contains(size.UltraSSDZones, zone) {
			f.Add("template.ultraSSD", "%s cannot attach Ultra disks in zone %s", size.Name, zone)
		}
	}

	need := func(wanted, has bool, field, what string) {
		f.AddIf(wanted && !has, "template."+field, "%s does not support %s", size.Name, what)
	}
	need(t.AcceleratedNetworking, size.AcceleratedNetworking, "acceleratedNetworking", "accelerated networking")
	need(t.OSDisk.Ephemeral != "", size.EphemeralOSDisk, "osDisk.ephemeral", "ephemeral OS disks")
	need(t.Security.EncryptionAtHost, size.EncryptionAtHost, "security.encryptionAtHost", "encryption at host")
	need(strings.HasPrefix(t.OSDisk.Type, "Premium"), size.PremiumStorage, "osDisk.type", "premium storage")
	for i, disk := range t.DataDisks {
		need(strings.HasPrefix(disk.Type, "Premium"), size.PremiumStorage, fmt.Sprintf("dataDisks[%d].type", i), "premium storage")
	}
	return f.Errors
}
