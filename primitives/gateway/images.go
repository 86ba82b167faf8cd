package gateway

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/api/types/jsonstream"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/dockerapi"
)

// imageInspect knows the images of the containers that the token may list, and those of its profiles. The engine is not
// asked, so only the former have an ID.
func (x *exchange) imageInspect() error {
	if err := x.query.End(); err != nil {
		return err
	}
	visible, err := x.visible()
	if err != nil && !deniedAs(err, enforce.CodeVerb) {
		return err
	}
	name, found := x.endpoint.Name, image.InspectResponse{Os: "linux", RepoTags: []string{}, RepoDigests: []string{}}
	for i := range visible {
		// A name may have moved to another image, and the newest container knows best.
		if c := &visible[i]; c.ImageID != "" && (c.ImageID == found.ID || found.ID == "" && hasImage(c, name)) {
			found.ID = c.ImageID
			addName(&found, c.Image)
		}
	}
	if found.ID == "" {
		if err := x.Client.MatchImage(x.ctx, name, false); deniedAs(err, enforce.CodeProfile) {
			return refusef(http.StatusNotFound, "No such image: %.512s", name)
		} else if err != nil {
			return err
		}
		addName(&found, name)
	}
	return reply(x, http.StatusOK, found)
}

func deniedAs(err error, code enforce.Code) bool {
	denial, ok := errors.AsType[*enforce.Denial](err)
	return ok && denial.Code == code
}

func addName(to *image.InspectResponse, name string) {
	named, err := reference.ParseDockerRef(name)
	if err != nil || strings.HasPrefix(name, "sha256:") {
		return // an ID
	}
	list := &to.RepoTags
	if _, digested := named.(reference.Digested); digested {
		list = &to.RepoDigests
	}
	if name = reference.FamiliarString(named); !slices.Contains(*list, name) {
		*list = append(*list, name)
	}
}

// imagePull fetches nothing, and says so. The create does that, under its checks and with the profile's credential.
func (x *exchange) imagePull() error {
	name := dockerapi.PulledImage(x.query)
	switch {
	case x.query.End() != nil:
		return x.query.End()
	case name == "":
		return dockerapi.Badf("the parameter fromImage is missing")
	}
	if err := x.Client.MatchImage(x.ctx, name, true); err != nil {
		return err
	}
	return send(x, jsonstream.Message{Status: "capdock: the image will be pulled when a container is created from it, as its profile says"})
}
