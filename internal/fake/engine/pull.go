package fakeengine

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"

	"github.com/moby/moby/api/types/registry"

	"github.com/capdock/capdock/internal/names"
)

// pulledBytes is the size of the one layer that each pull reports.
const pulledBytes = 1 << 20

// RemoveImage makes the engine lack an image until it is pulled or added. Its containers stay.
func (e *Engine) RemoveImage(name string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.absent[imageKey(name)] = true
}

// imageKey is the same for each spelling of an image's name. A digest outranks a tag.
func imageKey(name string) string {
	name, digest, pinned := strings.Cut(names.ShortImage(name), "@")
	if !pinned {
		return tagged(name)
	}
	folder, base := path.Split(name)
	base, _, _ = strings.Cut(base, ":")
	return folder + base + "@" + digest
}

// pulledImage returns the name that a pull asks for.
func pulledImage(r Request) string {
	tag := cmp.Or(r.Query.Get("tag"), "latest")
	if strings.Contains(tag, ":") {
		return r.Query.Get("fromImage") + "@" + tag
	}
	return r.Query.Get("fromImage") + ":" + tag
}

// loginOf returns the credential in a request as USER:PASSWORD, or "" if there is none.
func loginOf(header http.Header) string {
	var login registry.AuthConfig
	encoded, _ := base64.URLEncoding.DecodeString(header.Get(registry.AuthHeader)) // Docker takes a bad one for none
	if json.Unmarshal(encoded, &login) != nil || login.Username == "" {
		return ""
	}
	return login.Username + ":" + login.Password
}

// pullImage plays a registry that has every image, and lets anyone in.
func (e *Engine) pullImage(r Request) reply {
	delete(e.absent, imageKey(r.Ref))
	if _, ok := e.findImage(r.Ref); !ok {
		e.addImage(Image{Name: r.Ref})
	}
	const reports = `{"status":"Downloading","id":"layer","progressDetail":{"current":%d,"total":%d}}` + "\r\n" +
		`{"status":"Download complete","id":"layer"}` + "\r\n" + `{"status":"Status: Downloaded newer image"}` + "\r\n"
	return reply{status: http.StatusOK, body: fmt.Appendf(nil, reports, pulledBytes/2, pulledBytes)}
}
