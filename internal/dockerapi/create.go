package dockerapi

import (
	"cmp"
	"fmt"
	"net/http"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
)

// A creation is the body of [Create]. Take each setting that is understood, and then ask what is untaken.
type creation struct {
	container.Config
	MacAddress string // older clients send it

	HostConfig struct {
		container.HostConfig

		// Likewise.
		KernelMemory, KernelMemoryTCP, DiskQuota int64
		Capabilities                             []string
	}

	NetworkingConfig struct {
		EndpointsConfig map[string]*network.EndpointSettings

		// docker-py puts a network's name here, with null, and Docker ignores it.
		Stray map[string]jsontext.Value `json:",embed"`
	}
}

// readCreation reads a create's body, and clears what clients fill in by themselves.
func readCreation(r *http.Request) (*creation, error) {
	c := new(creation)
	if err := ReadBody(r, c); err != nil {
		return nil, err
	}
	for key, value := range take(&c.NetworkingConfig.Stray) {
		if json.Unmarshal(value, new(struct{}), json.RejectUnknownMembers(true)) != nil {
			return nil, Badf("the key %.80q is not supported, or is in the wrong case", "/NetworkingConfig/"+key)
		}
	}
	h := &c.HostConfig
	c.AttachStdout, c.AttachStderr, h.ConsoleSize, h.ContainerIDFile = false, false, [2]uint{}, "" // these concern only the client
	clearDefault(&h.NetworkMode, "default")
	clearDefault(&h.RestartPolicy.Name, container.RestartPolicyDisabled)
	if h.MemorySwappiness != nil {
		clearDefault(h.MemorySwappiness, -1)
	}
	if firstGiven(reflect.ValueOf(c.NetworkingConfig.EndpointsConfig["default"]), "default") == "" {
		delete(c.NetworkingConfig.EndpointsConfig, "default")
	}
	return c, nil
}

func clearDefault[T comparable](setting *T, usual T) {
	if *setting == usual {
		take(setting)
	}
}

// take returns a setting, and clears it.
func take[T any](setting *T) (value T) {
	value, *setting = *setting, value
	return value
}

// untaken names a setting that was given and not taken, in the part of the body that is at key. Ignoring one would make
// another container than the client expects.
func untaken[T any](key string, part *T) error {
	if key = firstGiven(reflect.ValueOf(part), key); key != "" {
		return unsupported(key)
	}
	return nil
}

// unsupported refuses a setting that has no equivalent.
func unsupported(key string) error {
	return &BadRequest{http.StatusForbidden, fmt.Sprintf("the setting %s is not one that a profile can have; leave it out", key)}
}

// firstGiven returns the key of the first value in v that is not zero or empty, or else "".
func firstGiven(v reflect.Value, key string) string {
	switch {
	case v.IsZero():
		return ""
	case v.Kind() == reflect.Pointer:
		return firstGiven(v.Elem(), key)
	case (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0:
		return ""
	case v.Kind() != reflect.Struct:
		return key
	}
	for field, value := range v.Fields() {
		inner := key
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.IsExported() && !field.Anonymous {
			inner = strings.TrimPrefix(key+"."+cmp.Or(name, field.Name), ".")
		}
		if found := firstGiven(value, inner); found != "" {
			return found
		}
	}
	return ""
}
