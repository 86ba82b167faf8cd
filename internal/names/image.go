package names

import (
	"slices"
	"strings"
)

const (
	hub       = "docker.io/"
	legacyHub = "index.docker.io/"
	official  = "library/"
	latest    = ":latest"
)

// IsImageID reports whether s is an image's ID, and not its name.
func IsImageID(s string) bool { return IsID(strings.TrimPrefix(s, "sha256:")) }

// ShortImage spells an image's name as "docker images" does: docker.io/library/busybox:1 is busybox:1.
func ShortImage(name string) string {
	short, ok := strings.CutPrefix(name, hub)
	if !ok {
		short = strings.TrimPrefix(name, legacyHub)
	}
	if rest, ok := strings.CutPrefix(short, official); ok && !strings.Contains(rest, "/") {
		short = rest
	}
	if HasRegistry(short) || IsImageID(short) {
		return name // the short form would mean another image
	}
	return short
}

// HasRegistry reports whether an image's name begins with a registry's host.
func HasRegistry(name string) bool {
	first, _, ok := strings.Cut(name, "/")
	return ok && (first == "localhost" || strings.ContainsAny(first, ".:") || first != strings.ToLower(first))
}

// ImageSpellings returns the ways to write an image's name, the given one first. The tag latest may be
// left out. With long, they include those that spell out Docker Hub.
func ImageSpellings(name string, long bool) []string {
	spellings := []string{name}
	if IsImageID(name) {
		return spellings
	}
	short := ShortImage(name)
	prefixes, tags := []string{""}, []string{""}
	switch {
	case !long || HasRegistry(short):
	case strings.Contains(short, "/"):
		prefixes = append(prefixes, hub, legacyHub)
	default:
		prefixes = append(prefixes, official, hub, hub+official, legacyHub, legacyHub+official)
	}
	if untagged := strings.TrimSuffix(short, latest); !strings.ContainsAny(untagged[strings.LastIndex(untagged, "/")+1:], ":@") && !IsImageID(untagged) {
		short, tags = untagged, []string{"", latest}
	}
	for _, prefix := range prefixes {
		for _, tag := range tags {
			if spelling := prefix + short + tag; !slices.Contains(spellings, spelling) {
				spellings = append(spellings, spelling)
			}
		}
	}
	return spellings
}
