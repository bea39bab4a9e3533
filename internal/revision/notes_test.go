package revision_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/revision"
)

var stamped = cloud.Tags{revision.TagModel: "0123456789.abcdef0123"}

func TestNotesKeepTheStampAndTheirFormat(t *testing.T) {
	first, later := time.Unix(1577836800, 1).UTC(), time.Unix(1577840400, 0).UTC()
	named := map[string]time.Time{"web_1": first, "web_2": first, "web_7": later}
	tags := revision.WithNotes(stamped, []string{"web-b", "nodes.prod"}, named)
	if got, want := tags[revision.TagModel], "0123456789.abcdef0123;nodes.prod,web-b;bzk1qp3c4cg0:dc60,bzk0gr9x2io1:b314cfe4"; got != want {
		t.Errorf("the tag is %q, want %q", got, want)
	}
	if revision.Read(tags) != revision.Read(stamped) {
		t.Errorf("the stamp reads as %+v", revision.Read(tags))
	}
	notes := revision.ReadNotes(tags)
	for name, want := range named {
		if got, _ := notes.Named(name); !got.Equal(want) {
			t.Errorf("%s is dated %v, want %v", name, got, want)
		}
	}
	if _, found := notes.Named("web_3"); found || !slices.Equal(notes.Siblings, []string{"nodes.prod", "web-b"}) {
		t.Errorf("read %+v", notes)
	}
	if got := revision.WithNotes(tags, nil, nil)[revision.TagModel]; got != stamped[revision.TagModel] {
		t.Errorf("without notes the tag is %q", got)
	}
}

func TestNamesThatDoNotFitGetNoLaterDate(t *testing.T) {
	named := map[string]time.Time{}
	for i := range 500 {
		named[fmt.Sprint("web_", i)] = time.Unix(1577836800+int64(i/7), 0)
	}
	tags := revision.WithNotes(stamped, []string{strings.Repeat("a", 64), strings.Repeat("b", 64)}, named)
	if n := len(tags[revision.TagModel]); n > 256 {
		t.Errorf("the tag has %d characters", n)
	}
	notes := revision.ReadNotes(tags)
	for name, given := range named {
		if got, found := notes.Named(name); !found || got.After(given) {
			t.Errorf("%s is dated %v (%t), and was given at %v", name, got, found, given)
		}
	}
}

func FuzzNotes(f *testing.F) {
	f.Add("0123456789.abcdef0123;web-b,web-c;bzrh9f1sw000:0a1b2c3d,bzrh9f1sw001:*")
	f.Add(";;:,:*,-1:x")
	f.Fuzz(func(t *testing.T, text string) {
		tags := cloud.Tags{revision.TagModel: text}
		notes := revision.ReadNotes(tags)
		notes.Named("web_1")
		if again := revision.WithNotes(tags, notes.Siblings, nil); revision.Read(again) != revision.Read(tags) {
			t.Fatalf("%q becomes %q", text, again[revision.TagModel])
		}
	})
}
