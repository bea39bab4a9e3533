package cloud_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/azpool/azpool/cloud"
)

const (
	galleryImage   = compute + "/galleries/g/images/node"
	sharedImage    = "/SharedGalleries/g/Images/node/Versions/1.0.0"
	communityImage = "/communityGalleries/g/images/node"
)

var images = map[cloud.Image]cloud.ImageReference{
	"Canonical:ubuntu:server:latest": {Publisher: "Canonical", Offer: "ubuntu", SKU: "server", Version: "latest"},
	compute + "/images/node":         {ID: compute + "/images/node"},
	galleryImage:                     {ID: galleryImage},
	galleryImage + "/versions/1.0.0": {ID: galleryImage + "/versions/1.0.0"},
	sharedImage:                      {SharedGalleryID: sharedImage},
	communityImage:                   {CommunityGalleryID: communityImage},
}

func TestImageParsesEachForm(t *testing.T) {
	for image, want := range images {
		got, err := image.Parse()
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", image, err, diff)
		}
		if !image.Equal(cloud.Image(strings.ToUpper(string(image)))) || image.Equal(image+"2") {
			t.Errorf("%s compares wrongly", image)
		}
	}
}

func TestImageRefusesOtherText(t *testing.T) {
	for _, image := range []cloud.Image{
		"", "ubuntu", "a:b:c", "a:b:c:d:e", "a::c:d", "a:b:c:d ", "/", setID, "/sharedGalleries/g",
		"/sharedGalleries//images/node", communityImage + "/versions", communityImage + "/other/1",
		cloud.Image("a:b:c:" + strings.Repeat("1", 2048)),
	} {
		if ref, err := image.Parse(); err == nil {
			t.Errorf("%.60q parses as %.60v", image, ref)
		}
	}
}

func FuzzImageParse(f *testing.F) {
	for image := range images {
		f.Add(string(image))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if ref, err := cloud.Image(text).Parse(); err == nil && string(ref.Image()) != text {
			t.Errorf("%q came back as %q", text, ref.Image())
		}
	})
}
