package template

import (
	"slices"

	"github.com/azpool/azpool/cloud"
)

const (
	maxOSDiskGB        = 4095
	maxDataDiskGB      = 32767
	maxLargeDataDiskGB = 65536
	maxDataDisks       = 64

	typeEncryptionSet cloud.ResourceType = "Microsoft.Compute/diskEncryptionSets"
)

func checkOSDisk(f *Faults, d cloud.OSDisk) {
	f.AddIf(d.SizeGB < 0 || d.SizeGB > maxOSDiskGB, "osDisk.sizeGB", "%d is not between 1 and %d", d.SizeGB, maxOSDiskGB)
	oneOf(f, "osDisk.type", d.Type, osDiskTypes)
	oneOf(f, "osDisk.caching", d.Caching, cachings)
	oneOf(f, "osDisk.ephemeral", d.Ephemeral, placements)
	f.ID("osDisk.encryptionSetID", d.EncryptionSetID, typeEncryptionSet)
	f.AddIf(d.Ephemeral != "" && (d.Caching == cloud.CachingNone || d.Caching == cloud.CachingReadWrite),
		"osDisk.caching", "must be ReadOnly for an ephemeral disk")
}

func checkDataDisks(f *Faults, t cloud.Template) {
	if !f.fits("dataDisks", len(t.DataDisks), maxDataDisks) {
		return
	}
	for i, d := range t.DataDisks {
		at := index("dataDisks", i)
		f.AddIf(d.LUN < 0 || d.LUN >= maxDataDisks, at+".lun", "%d is not between 0 and %d", d.LUN, maxDataDisks-1)
		f.AddIf(slices.ContainsFunc(t.DataDisks[:i], func(other cloud.DataDisk) bool { return other.LUN == d.LUN }),
			at+".lun", "%d is used twice", d.LUN)
		oneOf(f, at+".type", d.Type, dataDiskTypes)
		oneOf(f, at+".caching", d.Caching, cachings)
		f.ID(at+".encryptionSetID", d.EncryptionSetID, typeEncryptionSet)
		f.AddIf(d.Type == ultraDisk && !t.UltraSSD, at+".type", "%s needs ultraSSD to be true", ultraDisk)

		limit := int32(maxDataDiskGB)
		if d.Type == ultraDisk || d.Type == premiumV2Disk {
			limit = maxLargeDataDiskGB
			f.AddIf(d.Caching == cloud.CachingReadOnly || d.Caching == cloud.CachingReadWrite, at+".caching", "must be None for %s", d.Type)
		}
		f.AddIf(d.SizeGB < 1 || d.SizeGB > limit, at+".sizeGB", "%d is not between 1 and %d", d.SizeGB, limit)
	}
}
