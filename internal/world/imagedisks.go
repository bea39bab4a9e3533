package world

import (
	"fmt"
	"slices"
	"strings"

	"github.com/azpool/azpool/cloud"
)

// imageDisk is the trouble of an image that has a data disk at the LUN Count.
const imageDisk TroubleKind = -1

// AddImageDisks gives an image data disks of its own.
func (w *World) AddImageDisks(fault string, image cloud.Image, luns []int32) {
	for _, lun := range luns {
		w.Afflict(fault, Trouble{Kind: imageDisk, Subject: string(image), Count: int(lun)})
	}
}

// imageLUNs returns the sorted LUNs of an image's own data disks.
func (w *World) imageLUNs(image cloud.Image) []int32 {
	var luns []int32
	for _, t := range w.faults.troubles {
		if t.Kind == imageDisk && strings.EqualFold(t.Subject, string(image)) {
			luns = append(luns, int32(t.Count))
		}
	}
	slices.Sort(luns)
	return slices.Compact(luns)
}

// unlistedImageLUNs returns the LUNs of the image's disks for which a write has no entry.
func (w *World) unlistedImageLUNs(write VMWrite) []int32 {
	return slices.DeleteFunc(w.imageLUNs(write.Template.Image), func(lun int32) bool {
		return slices.ContainsFunc(write.Template.DataDisks, func(disk cloud.DataDisk) bool { return disk.LUN == lun })
	})
}

// checkImageDisks refuses a VM that lists data disks but not all of its image's.
func (w *World) checkImageDisks(write VMWrite) *Error {
	if len(write.Template.DataDisks)+len(write.Attach) == 0 || len(w.unlistedImageLUNs(write)) == 0 {
		return nil
	}
	w.strikes(imageDisk, string(write.Template.Image))
	return invalidParameter("storageProfile", "StorageProfile.dataDisks.lun does not have required value(s) for image specified in storage profile.")
}

// imageDiskInfix is what Azure puts between the VM's name and a random suffix. The
// OS disk is number 1.
func imageDiskInfix(image cloud.Image, lun int32, number int) string {
	if marketplace := !strings.HasPrefix(string(image), "/"); marketplace {
		return fmt.Sprintf("_lun_%d_%d_", lun, number)
	}
	return fmt.Sprintf("_disk%d_", number)
}
