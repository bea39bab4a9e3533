package armsim

import (
	"cmp"
	"strings"

	"github.com/azpool/azpool/internal/world"
)

func checkDisk(disk object) *armError {
	if disk.text("properties.creationData.createOption") == "Empty" && disk.count("properties.diskSizeGB") <= 0 {
		return invalidParameter("diskSizeGB", "Required parameter 'diskSizeGB' is missing (null).")
	}
	return require(disk, "properties.creationData.createOption")
}

func readDisk(disk object, write *world.PartWrite) {
	disk.fill(object{"sku.name": "Standard_LRS", "properties.diskSizeGB": number(linuxDiskGB)})
	write.Template.OSDisk.SizeGB, write.Template.OSDisk.Type = int32(disk.count("properties.diskSizeGB")), disk.text("sku.name")
}

// writeDiskResource follows disk-crud:4.
func writeDiskResource(disk object, part *world.Part) {
	storage, sizeGB := cmp.Or(part.DiskType, "Premium_LRS"), cmp.Or(part.SizeGB, linuxDiskGB)
	tier, _, _ := strings.Cut(strings.NewReplacer("SSD", "", "V2", "").Replace(storage), "_")
	disk["sku"] = object{"name": storage, "tier": tier}
	disk.set("managedBy", string(firstID(part.UsedBy)))
	if part.Zone != "" {
		disk["zones"] = []any{part.Zone}
	}
	state := "Unattached"
	if len(part.UsedBy) > 0 {
		state = "Attached"
	}
	properties := disk.ensure("properties")
	properties.merge(object{
		"diskSizeGB": number(sizeGB), "diskSizeBytes": number(int64(sizeGB) << 30), "diskState": state,
		"provisioningState": string(part.Provisioning), "timeCreated": computeTime(part.Created), "uniqueId": part.UID,
	})
	properties.fill(object{
		"creationData.createOption": "Empty", "diskIOPSReadWrite": number(500), "diskMBpsReadWrite": number(60),
		"encryption.type": "EncryptionAtRestWithPlatformKey", "networkAccessPolicy": "AllowAll", "publicNetworkAccess": "Enabled",
	})
}

func checkAvailabilitySet(set object) *armError {
	const maxUpdateDomains = 20
	if set.count("properties.platformUpdateDomainCount") > maxUpdateDomains {
		return invalidParameter("platformUpdateDomainCount", "The specified update domain count must fall in the range 1 to %d.", maxUpdateDomains)
	}
	if set.count("properties.platformFaultDomainCount") == 1 && set.count("properties.platformUpdateDomainCount") != 1 {
		return invalidParameter("platformUpdateDomainCount", "The update domain count must be 1 when fault domain count is 1.")
	}
	if set.text("sku.name") == "Aligned" {
		return require(set, "properties.platformFaultDomainCount")
	}
	return nil
}

func readAvailabilitySet(set object, write *world.PartWrite) {
	set.fill(object{"sku.name": "Classic", "properties.platformFaultDomainCount": number(3)})
	write.FaultDomains = set.count("properties.platformFaultDomainCount")
}

// writeAvailabilitySet follows availability-set-crud:2. It has no provisioning state.
func writeAvailabilitySet(set object, part *world.Part) {
	set.fill(object{"sku.name": "Aligned", "properties.platformUpdateDomainCount": number(5)})
	set.put("properties.platformFaultDomainCount", number(part.FaultDomains))
	members := references(part.UsedBy)
	for _, member := range itemsOf[object](members) {
		member["id"] = string(upperGroup(member.id("id")))
	}
	set.put("properties.virtualMachines", members)
}
