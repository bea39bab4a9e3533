package fake

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/world"
)

// ImageWithDisks gives an image data disks of its own at those LUNs, or one at LUN 0.
// A new single VM or Flexible member gets a copy of each, with a name that Azure
// generates and the delete option Detach. One that lists data disks, but none at
// such a LUN, is refused.
func ImageWithDisks(image cloud.Image, luns ...int32) Fault {
	if luns = slices.Clone(luns); len(luns) == 0 {
		luns = []int32{0}
	}
	return Fault{"image-disks", func(w *world.World, name string) { w.AddImageDisks(name, image, luns) }}
}

// parseImageDisks reads IMAGE or IMAGE@LUN@LUN...
func parseImageDisks(arg string) (Fault, error) {
	fields := strings.Split(arg, "@")
	image, err := parseName[cloud.Image](fields[0])
	if err != nil {
		return Fault{}, err
	}
	var luns []int32
	for _, field := range fields[1:] {
		lun, err := strconv.ParseUint(field, 10, 6)
		if err != nil {
			return Fault{}, errors.New("needs a LUN from 0 to 63 after each @")
		}
		luns = append(luns, int32(lun))
	}
	return ImageWithDisks(image, luns...), nil
}
