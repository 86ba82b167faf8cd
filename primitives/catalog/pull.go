package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/names"
)

// A PullPolicy says when a create fetches its profile's image from a registry.
type PullPolicy string

// The policies. The zero value is PullNever.
const (
	PullNever   PullPolicy = "never"
	PullMissing PullPolicy = "missing"
	PullAlways  PullPolicy = "always"
)

// A puller is the part of a profile that fetches its image.
type puller struct {
	always bool
	login  template // the reference of a secret; nil if the registry needs none
}

// puller returns nil if the profile never pulls.
func (k *compiler) puller(s Profile, image setting[string]) *puller {
	imageAt, loginAt := k.at.Key("image"), k.at.Key("registry_auth")
	p := &puller{always: s.Pull == PullAlways, login: k.template(loginAt, s.RegistryAuth, inSetting)}
	p.login.share()
	switch cmp.Or(s.Pull, PullNever) {
	case PullMissing, PullAlways:
	case PullNever:
		if s.RegistryAuth != "" {
			k.Addf(loginAt, "is only for a profile that pulls; add pull: missing, or remove it")
		}
		return nil
	default:
		k.Addf(k.at.Key("pull"), "must be never, missing or always, not %s", quote(string(s.Pull)))
	}
	if k.isSecret(s.RegistryAuth) {
		k.Addf(loginAt, "is also under secrets:, which the container can read; remove it there, and write its reference here")
	}
	if strings.Contains(s.RegistryAuth, ":") {
		k.Addf(loginAt, "must be a secret's reference, such as registry/login; store USER:PASSWORD under it")
	}
	for _, name := range declaredValues(k, image) {
		if _, err := pullOf(name); err != nil {
			k.Addf(imageAt, "%s %v", quote(name), err)
			break
		}
	}
	if !image.picksRegistry() {
		return p
	}
	if s.RegistryAuth != "" {
		k.Addf(imageAt, "has a slot that could pick the registry, and so who is sent the credential; "+
			"write the host out, as in registry.example.com/{name}")
	}
	// Such a value needs no signature elsewhere, and here could have the daemon fetch code from anywhere.
	for _, part := range image.template {
		if part.param != nil && (part.param.Type == IP || part.param.Type == Int) {
			part.param.shared = true
		}
		if !part.slot && strings.Contains(part.text, "/") {
			break
		}
	}
	return p
}

// picksRegistry reports whether an image's slots can change its registry, which comes before the first slash.
func (t template) picksRegistry() bool {
	slashed := func(s string) bool { return strings.Contains(s, "/") }
	return !slashed(t.head()) && slices.ContainsFunc(t, func(part part) bool {
		if p := part.param; p != nil {
			return p.Type == Text || slashed(p.Separator) || slices.ContainsFunc(p.Choices, slashed)
		}
		return slashed(part.text)
	})
}

// pullOf spells an image out. An engine would take a missing tag for every tag, and may look for a short
// name in any registry that it is set up with.
func pullOf(image string) (*bound.Pull, error) {
	if names.IsImageID(image) {
		return nil, errors.New("is an ID, which no registry serves; write NAME@sha256:DIGEST, or remove pull")
	}
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return nil, errors.New("cannot be pulled; write a name in lower case, then :TAG or @sha256: and 64 hex digits")
	}
	pull := &bound.Pull{Registry: reference.Domain(named), Repository: named.Name()}
	switch version := named.(type) {
	case reference.Digested:
		pull.Digest = version.Digest().String()
	case reference.Tagged:
		pull.Tag = version.Tag()
	}
	return pull, nil
}

func (p *profile) fillPull(f *filler, c *bound.Container) {
	if p.puller == nil {
		return
	}
	pull, err := pullOf(c.Image)
	if err != nil {
		f.refuse(p.image.template, "is refused: the image "+err.Error())
		return
	}
	pull.Always, pull.LoginRef = p.puller.always, p.puller.login.render(f.values)
	c.Pull = pull
}

// fetchLogin resolves a registry's credential. It returns nil if the profile names none.
func (p *profile) fetchLogin(ctx context.Context, resolve bound.Resolver, pull *bound.Pull) (bound.Login, error) {
	if pull == nil || p.puller.login == nil {
		return nil, nil
	}
	value, err := secret{}.fetch(ctx, resolve, pull.LoginRef)
	user, password, _ := strings.Cut(value, ":")
	if err == nil && (user == "" || password == "" || strings.ContainsFunc(user, isControl)) {
		err = errors.New("it is not of the form USER:PASSWORD; store both, with a colon between them")
	}
	if err != nil {
		return nil, fmt.Errorf("profile %q: registry_auth (reference %q): %w", p.name, pull.LoginRef, err)
	}
	return func() (string, string) { return user, password }, nil
}
