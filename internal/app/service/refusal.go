package service

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
)

// A Reason is a kind of refusal, as the metrics count it.
type Reason string

// The reasons.
const (
	ReasonToken     Reason = "token"
	ReasonLoad      Reason = "load"
	ReasonOrigin    Reason = "origin"
	ReasonSize      Reason = "size"
	ReasonMalformed Reason = "malformed"
	ReasonMethod    Reason = "method"
)

// A Refusal says why a request was turned away before it became a call.
type Refusal struct {
	Status  int // over HTTP
	Reason  Reason
	Problem calls.Problem
}

// TooLarge is the refusal of a request of more than limit bytes.
func TooLarge(limit int64) *Refusal {
	message := fmt.Sprintf("the request is larger than serve.max_request_size, which is %d bytes", limit)
	return &Refusal{http.StatusRequestEntityTooLarge, ReasonSize, calls.Problem{Code: "too-large", Message: message}}
}

// refusalOf is for a token that is missing, is bad, or is over its limits.
func (s *Service) refusalOf(err error) *Refusal {
	p := *calls.Classify(err).Error
	if p.Code == string(enforce.CodeStore) {
		p.Message = storeDown + ", so revocation cannot be checked; try again" + s.withhold(p.Message)
		return &Refusal{http.StatusServiceUnavailable, ReasonToken, p}
	}
	if _, overloaded := errors.AsType[*calls.Problem](err); overloaded {
		return &Refusal{http.StatusTooManyRequests, ReasonLoad, p}
	}
	return &Refusal{http.StatusUnauthorized, ReasonToken, p}
}

// Refuse counts a refusal and sends it, with a JSON body in the protocol's own form.
func (s *Service) Refuse(w http.ResponseWriter, r *Refusal, body []byte) {
	s.CountRefusal(r.Reason)
	switch r.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="capdock", error="invalid_token"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.Status)
	_, _ = w.Write(body) // a client that has gone needs no answer
}
