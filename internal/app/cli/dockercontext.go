package cli

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/strictyaml"
)

// activeContext returns the name of the docker command's context, if it has one, and what names it.
func (f engineFinder) activeContext() (name, source string, err error) {
	if name := strings.TrimSpace(f.getenv("DOCKER_CONTEXT")); name != "" {
		return name, "DOCKER_CONTEXT", nil
	}
	var settings struct{ CurrentContext string }
	path := below(f.configDir(), "config.json")
	if err := readDockerJSON(path, &settings); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", "", err
	}
	return settings.CurrentContext, path, nil
}

func (f engineFinder) fromContext(name, source string) (foundEngine, error) {
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	var meta struct {
		Endpoints struct {
			Docker struct {
				Host          string
				SkipTLSVerify bool
			}
		}
	}
	path := below(f.configDir(), "contexts", "meta", id, "meta.json")
	err := readDockerJSON(path, &meta)
	endpoint := meta.Endpoints.Docker
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return foundEngine{}, fmt.Errorf("%s names the docker context %.100q, which does not exist; see `docker context ls`", source, name)
	case err != nil:
		return foundEngine{}, err
	case endpoint.Host == "":
		return foundEngine{}, fmt.Errorf("%s: the docker context %.100q has no host", path, name)
	}
	found := foundEngine{Host: completeAddress(endpoint.Host, false), Source: fmt.Sprintf("the docker context %q", name)}
	if !strings.HasPrefix(found.Host, "tcp://") {
		return found, nil
	}
	err = found.useTLS(below(f.configDir(), "contexts", "tls", id, "docker"), !endpoint.SkipTLSVerify)
	if *found.tls == (tlsFiles{}) && !endpoint.SkipTLSVerify {
		found.tls = nil
	}
	found.Host = completeAddress(endpoint.Host, found.tls != nil)
	return found, err
}

// readDockerJSON takes an empty file for one with no settings, as the docker command does.
func readDockerJSON[T any](path string, into *T) error {
	data, err := strictyaml.ReadFile(path)
	switch text := config.Trim(data); {
	case len(data) > strictyaml.MaxSize:
		return fmt.Errorf("%s is larger than %d MiB", path, strictyaml.MaxSize>>20)
	case err != nil || text == "":
		return err
	default:
		err = json.Unmarshal([]byte(text), into)
	}
	// The decoder's own message quotes from the file, which holds passwords.
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%s is not JSON in UTF-8: it goes wrong at byte %d", path, syntax.Offset)
	} else if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
