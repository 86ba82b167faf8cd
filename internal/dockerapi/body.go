package dockerapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/moby/moby/api/types/container"
)

// MaxBody bounds a JSON body. The docker command's create takes 2 KiB, and Linux takes no argument over 128 KiB.
const MaxBody = 256 << 10

// ReadBody reads a request's JSON into a struct. An empty body leaves it as it is.
//
// Docker takes a key in any case, and the last of two, which has let requests slip past proxies. Both are refused.
func ReadBody[T any](r *http.Request, into *T) error {
	tooLarge := &BadRequest{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than %d KiB", MaxBody>>10)}
	if r.ContentLength > MaxBody {
		return tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(r.Body, MaxBody+1))
	switch {
	case err != nil:
		return Badf("reading the body: %v", err)
	case len(data) > MaxBody:
		return tooLarge
	case len(bytes.TrimSpace(data)) == 0:
		return nil
	}
	return explain(json.Unmarshal(data, into, json.RejectUnknownMembers(true), jsonv1.FormatDurationAsNano(true)))
}

// explain words a decoder's error anew, since its own may quote a value.
func explain(err error) error {
	if err == nil {
		return nil
	}
	if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return Badf("the key %.80q is given twice", bad.JSONPointer)
		}
		return Badf("the body is not JSON, from byte %d on", bad.ByteOffset)
	}
	bad, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return Badf("the body cannot be read")
	case errors.Is(err, json.ErrUnknownName):
		return Badf("the key %.80q is not supported, or is in the wrong case", bad.JSONPointer)
	}
	return Badf("the value of %.80q is not of the right form", bad.JSONPointer)
}

// An Exec is the body of [ExecCreate].
type Exec struct {
	container.ExecCreateRequest

	// Some clients send these too, and Docker goes by the path and by the start.
	Container string
	Detach    bool
}
