package engine

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/registry"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/redact"
)

const (
	// pullSilence is how long a pull may report nothing. Podman says nothing while it unpacks a layer. A
	// pull as a whole has no limit but its context.
	pullSilence = 10 * time.Minute

	// maxLayers is eight times what an engine can mount.
	maxLayers = 1024
)

// ErrPullFailed means that the image could not be fetched.
var ErrPullFailed = errors.New("the image could not be pulled")

var errPullSilent = fmt.Errorf("the daemon reported nothing for %v: %w", pullSilence, context.DeadlineExceeded)

// A PullReporter is told how many bytes have come, of the total that is known so far.
type PullReporter func(bytes, total int64)

// NeedsPull reports whether a container's image is to be fetched before it is made.
func (e *Engine) NeedsPull(ctx context.Context, spec *bound.Container) (bool, error) {
	if spec.Pull == nil || spec.Pull.Always {
		return spec.Pull != nil, nil
	}
	_, err := e.storedImage(ctx, spec.Image)
	if hasStatus(err, http.StatusNotFound) {
		return true, nil
	}
	return false, Settled(err)
}

// Pull fetches a container's image. Its error never shows the credential, and is never uncertain: whatever
// became of the image, there is no container.
func (e *Engine) Pull(ctx context.Context, spec *bound.Container, login bound.Login, report PullReporter) error {
	header, secrets := loginHeader(spec.Pull, login)
	err := e.fetch(ctx, spec.Pull, header, report)
	if err == nil {
		err = e.checkPulled(ctx, spec)
	}
	if err == nil {
		return nil
	}
	// The daemon passes on the registry's words, which may repeat the credential, or read like one of
	// its own errors. So only their text is kept.
	refusal, refused := errors.AsType[*Refusal](err)
	if !refused {
		return fmt.Errorf("%w: %s: %w", ErrPullFailed, spec.Image, Settled(err))
	}
	return fmt.Errorf("%w: %s: the daemon said %.500q%s", ErrPullFailed, spec.Image, redact.String(refusal.Message, secrets), pullRemedy(refusal.Message, login))
}

func pullRemedy(message string, login bound.Login) string {
	says := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(message), word) })
	}
	switch denied := says("unauthorized", "authentication", "auth credentials", "access denied", "username/password"); {
	case denied && login == nil:
		return "; check the image's name, and give the profile a registry_auth if it is private"
	case denied:
		return "; check the image's name, and the secret that registry_auth names"
	case says("not found", "manifest unknown"):
		return "; check the image's name, and its tag or digest"
	}
	return ""
}

// loginHeader also returns each form in which the credential travels.
func loginHeader(pull *bound.Pull, login bound.Login) (header http.Header, secrets [][]byte) {
	if login == nil {
		return nil, nil
	}
	user, password := login()
	config, _ := json.Marshal(registry.AuthConfig{Username: user, Password: password, ServerAddress: pull.Registry}) // strings always encode
	encoded := base64.URLEncoding.EncodeToString(config)
	for _, form := range []string{password, url.QueryEscape(password), base64.RawStdEncoding.EncodeToString([]byte(user + ":" + password)), encoded} {
		secrets = append(secrets, []byte(form))
	}
	return http.Header{registry.AuthHeader: {encoded}}, secrets
}

// fetch returns a [*Refusal] also for a failure that the daemon reports after its status.
func (e *Engine) fetch(ctx context.Context, pull *bound.Pull, header http.Header, report PullReporter) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	silence := time.AfterFunc(pullSilence, func() { giveUp(errPullSilent) })
	defer silence.Stop()

	stream := pullStream{layers: map[string]layerProgress{}, heard: func() { silence.Reset(pullSilence) }, report: report}
	query := url.Values{"fromImage": {pull.Repository}, "tag": {cmp.Or(pull.Digest, pull.Tag)}}
	_, err := e.send(ctx, func(ctx context.Context) error {
		reply, err := e.openWith(ctx, http.MethodPost, "/images/create?"+query.Encode(), header, nil)
		if err != nil {
			return err
		}
		defer reply.Close()
		stream.ends = e.dialect().endsPull
		return stream.read(reply)
	})
	switch {
	case stream.failure != "":
		return &Refusal{http.StatusOK, stream.failure}
	case err == nil && !stream.ended:
		return errors.New("the daemon stopped reporting before the pull had ended; try again")
	}
	return err
}

// A pullStream follows the daemon's reports on a pull, one to a line.
type pullStream struct {
	ends   func(status string) bool
	heard  func()
	report PullReporter

	layers  map[string]layerProgress
	sum     layerProgress
	ended   bool
	failure string
}

type layerProgress struct{ Current, Total int64 }

func (s *pullStream) read(r io.Reader) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxRefusal)
	for lines.Scan() {
		s.heard()
		var m struct {
			ID, Status, Error string
			ProgressDetail    layerProgress
			ErrorDetail       *struct{ Message string }
		}
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		if decode(bytes.NewReader(lines.Bytes()), &m) != nil {
			return cmp.Or(lines.Err(), errUndecodable) // the decoder's own error may quote the line
		}
		if m.ErrorDetail != nil {
			m.Error = cmp.Or(m.ErrorDetail.Message, m.Error, "it failed")
		}
		if s.failure = m.Error; s.failure != "" {
			return nil
		}
		s.ended = s.ended || s.ends(m.Status)
		s.count(m.ID, m.Status, m.ProgressDetail)
	}
	return lines.Err()
}

func (s *pullStream) count(layer, status string, now layerProgress) {
	before, known := s.layers[layer]
	switch status {
	case "Downloading":
		now.Total = max(now.Total, now.Current, 0)
	case "Download complete":
		now = layerProgress{before.Total, before.Total}
	default:
		return
	}
	if now == before || !known && (len(s.layers) == maxLayers || len(layer) > len("sha256:")+64) {
		return
	}
	s.layers[layer] = now
	s.sum.Current += now.Current - before.Current
	s.sum.Total += now.Total - before.Total
	s.report(s.sum.Current, s.sum.Total)
}

// A storedImage is the part of an inspected image that says which it is.
type storedImage struct {
	ID          string `json:"Id"`
	RepoDigests []string
}

func (e *Engine) storedImage(ctx context.Context, name string) (found storedImage, err error) {
	err = e.get(ctx, imagePath(name, "json"), &found)
	return found, err
}

// checkPulled checks that the name from which the container will be made now means what was pulled.
func (e *Engine) checkPulled(ctx context.Context, spec *bound.Container) error {
	used, err := e.storedImage(ctx, spec.Image)
	if err != nil {
		return err
	}
	if digest := spec.Pull.Digest; digest != "" {
		if used.ID == digest || slices.ContainsFunc(used.RepoDigests, func(name string) bool { return strings.HasSuffix(name, "@"+digest) }) {
			return nil
		}
		return errors.New("the node's image of that name does not have the digest; remove it there")
	}
	if strings.HasPrefix(spec.Image, spec.Pull.Repository) {
		return nil
	}
	// To Podman, a short name means a local image before it means Docker Hub's.
	pulled, err := e.storedImage(ctx, spec.Pull.Reference())
	if err == nil && pulled.ID != used.ID {
		return fmt.Errorf("a local image of the same name hides it; write it as %s", spec.Pull.Reference())
	}
	return err
}
