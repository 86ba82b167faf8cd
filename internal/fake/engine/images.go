package fakeengine

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
)

// An Image is what containers are made from. Only Name is required.
type Image struct {
	Name string // a missing tag means "latest"
	ID   string // "sha256:" and 64 digits; derived from the name by default

	// What its containers inherit.
	Labels  map[string]string
	Env     []string
	Command []string
	User    string
	Folders []string

	// Users are the account names that an exec may run as. Nil means any.
	Users []string
}

// AddImage adds an image, or moves its name to a new one, and returns its ID.
func (e *Engine) AddImage(image Image) string {
	image.Labels, image.Env = maps.Clone(image.Labels), slices.Clone(image.Env)
	image.Command, image.Users, image.Folders = slices.Clone(image.Command), slices.Clone(image.Users), slices.Clone(image.Folders)
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.addImage(image).ID
}

func (e *Engine) addImage(image Image) Image {
	image.Name = tagged(image.Name)
	if image.ID == "" && strings.HasPrefix(image.Name, "sha256:") {
		image.ID = image.Name
	} else if image.ID == "" {
		sum := sha256.Sum256([]byte(image.Name))
		image.ID = "sha256:" + hex.EncodeToString(sum[:])
	}
	e.images[imageKey(image.Name)], e.images[image.ID] = image, image
	delete(e.absent, imageKey(image.Name))
	return image
}

func tagged(name string) string {
	if strings.Contains(path.Base(name), ":") {
		return name
	}
	return name + ":latest"
}

func (e *Engine) findImage(ref string) (Image, bool) {
	if e.absent[imageKey(ref)] {
		return Image{}, false
	}
	image, ok := e.images[imageKey(ref)]
	if !ok && e.config.AnyImage && ref != "" {
		return e.addImage(Image{Name: ref}), true
	}
	return image, ok
}

func noImage(ref string) reply { return refusal(http.StatusNotFound, "No such image: %s", tagged(ref)) }

func (e *Engine) inspectImage(r Request) reply {
	image, ok := e.findImage(r.Ref)
	if !ok {
		return noImage(r.Ref)
	}
	digests := []string{}
	if strings.Contains(image.Name, "@") {
		digests = append(digests, imageKey(image.Name))
	}
	return jsonReply(http.StatusOK, map[string]any{
		"Id": image.ID, "RepoDigests": digests, "RepoTags": []string{image.Name}, "Os": "linux", "Architecture": "amd64",
		"Config": map[string]any{"Labels": image.Labels, "Env": image.Env, "Cmd": image.Command, "User": image.User},
	})
}
