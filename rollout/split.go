package rollout

import (
	"strings"

	"github.com/azpool/azpool/cloud"
)

// NodeTest returns why a Node shows its machine to be outdated, or "" if it does
// not. Missing evidence, such as an absent label, must give "".
type NodeTest func(node cloud.Node) string

// Target is what a current machine looks like. Fields left empty are not compared.
type Target struct {
	Revision string
	// Sizes are the wanted size and its fallbacks.
	Sizes []string
	Image cloud.Image
	Tests []NodeTest
}

// Evidence is what is known of one machine. Fields left empty are unknown.
type Evidence struct {
	Revision string
	Size     string
	Image    cloud.Image
	Node     *cloud.Node
}

// Outdated returns why a machine must be replaced, or "" if it is current. What is
// unknown never makes a machine outdated.
func (t Target) Outdated(e Evidence) string {
	if e.Image != "" && t.Image != "" && !t.resolvesTo(e.Image) {
		return "image is " + string(e.Image) + ", not " + string(t.Image)
	}
	if e.Size != "" && len(t.Sizes) > 0 && !t.allows(e.Size) {
		return "size is " + e.Size + ", not " + t.Sizes[0]
	}
	if e.Revision != "" && t.Revision != "" && e.Revision != t.Revision {
		return "revision is " + e.Revision + ", not " + t.Revision
	}
	if e.Node != nil {
		for _, test := range t.Tests {
			if why := test(*e.Node); why != "" {
				return why
			}
		}
	}
	return ""
}

// resolvesTo allows for an image that names no version, of which a machine may show the
// one that it got.
func (t Target) resolvesTo(shown cloud.Image) bool {
	if shown.Equal(t.Image) {
		return true
	}
	stem := t.Image + "/versions/"
	if n := len(t.Image) - len("latest"); n > 0 && t.Image[n:].Equal("latest") && (t.Image[n-1] == ':' || t.Image[n-1] == '/') {
		stem = t.Image[:n]
	}
	return len(shown) > len(stem) && shown[:len(stem)].Equal(stem)
}

func (t Target) allows(size string) bool {
	for _, allowed := range t.Sizes {
		if strings.EqualFold(allowed, size) {
			return true
		}
	}
	return false
}
