package names_test

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/azpool/azpool/internal/names"
)

func TestHashIsPinned(t *testing.T) {
	// SHA-256 of "ab" and "c", each after its length as eight big-endian bytes.
	const want = "601d5476e2ccfe2c87a2bba7a322659734a05749d5b5aa781f513e4912db0d5f"
	if got := names.Hash(100, "ab", "c"); got != want {
		t.Errorf("Hash = %s, want %s", got, want)
	}
	if names.Hash(8, "ab", "c") != want[:8] || names.Hash(8, "a", "bc") == want[:8] {
		t.Error("Hash is not a prefix, or ignores the boundary between parts")
	}
}

func TestShortenFitsAndKeepsNamesApart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name, limit := rapid.String().Draw(t, "name"), rapid.IntRange(8, 80).Draw(t, "limit")
		short := names.Shorten(name, limit)
		if len(short) > limit || !utf8.ValidString(short) || len(name) <= limit && short != name {
			t.Fatalf("Shorten = %q", short)
		}
		long := name + strings.Repeat("x", limit)
		if names.Shorten(long+"a", limit) == names.Shorten(long+"b", limit) {
			t.Fatal("two long names collide")
		}
	})
}

func TestFitGivesLegalNamesAndKeepsThemApart(t *testing.T) {
	legal := regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9_-]*[A-Za-z0-9])?$`)
	rapid.Check(t, func(t *rapid.T) {
		text, limit := rapid.String().Draw(t, "text"), rapid.IntRange(8, 80).Draw(t, "limit")
		if name := names.Fit(text, "_", limit); len(name) > limit || !legal.MatchString(name) {
			t.Fatalf("Fit = %q", name)
		}
		if names.Fit(text+"/a", "_", limit) == names.Fit(text+"-a", "_", limit) {
			t.Fatal("two texts collide")
		}
	})
}
