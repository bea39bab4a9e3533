package cloud

import (
	"fmt"
	"slices"
	"strings"
)

// Image names an OS image: publisher:offer:sku:version, or the ID of a managed
// image or of a private, shared or community gallery image.
type Image string

// ImageReference is a parsed [Image]. Either the four marketplace fields or
// exactly one of the IDs is set.
type ImageReference struct {
	Publisher, Offer, SKU, Version string

	ID                 ID
	SharedGalleryID    string
	CommunityGalleryID string
}

// Equal compares without case, as Azure does.
func (i Image) Equal(other Image) bool { return strings.EqualFold(string(i), string(other)) }

// Parse tells which form the image has.
func (i Image) Parse() (ImageReference, error) {
	text := string(i)
	if len(text) > maxIDLength {
		return ImageReference{}, fmt.Errorf("image is longer than %d bytes", maxIDLength)
	}
	if !strings.HasPrefix(text, "/") {
		parts := strings.Split(text, ":")
		if len(parts) != 4 || slices.Contains(parts, "") || strings.ContainsAny(text, "/ \t\r\n") {
			return ImageReference{}, fmt.Errorf("%q is neither publisher:offer:sku:version nor an image ID", text)
		}
		return ImageReference{Publisher: parts[0], Offer: parts[1], SKU: parts[2], Version: parts[3]}, nil
	}

	parts := strings.Split(strings.ToLower(text), "/")[1:]
	if parts[0] != "sharedgalleries" && parts[0] != "communitygalleries" {
		return parseImageID(text)
	}
	versioned := len(parts) == 6 && parts[4] == "versions"
	if len(parts) != 4 && !versioned || parts[2] != "images" || slices.Contains(parts, "") {
		return ImageReference{}, fmt.Errorf("%q is not of the form /%s/NAME/images/NAME[/versions/VERSION]", text, parts[0])
	}
	if parts[0] == "sharedgalleries" {
		return ImageReference{SharedGalleryID: text}, nil
	}
	return ImageReference{CommunityGalleryID: text}, nil
}

func parseImageID(text string) (ImageReference, error) {
	id, err := ParseID(text)
	if err != nil {
		return ImageReference{}, err
	}
	if !id.Is("Microsoft.Compute/images") && !id.Is("Microsoft.Compute/galleries/images") &&
		!id.Is("Microsoft.Compute/galleries/images/versions") {
		return ImageReference{}, fmt.Errorf("%q is a %s, not an image", text, id.Type())
	}
	return ImageReference{ID: id}, nil
}

// Image is the inverse of [Image.Parse]. An empty reference gives "".
func (r ImageReference) Image() Image {
	if r.Publisher != "" {
		return Image(r.Publisher + ":" + r.Offer + ":" + r.SKU + ":" + r.Version)
	}
	return Image(string(r.ID) + r.SharedGalleryID + r.CommunityGalleryID)
}
