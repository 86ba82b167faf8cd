package gateway

import (
	"errors"
	"net/http"
	"strings"

	"github.com/moby/moby/api/types/container"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/dockerapi"
	"github.com/capdock/capdock/primitives"
)

// create never answers 404, on which clients pull and try again. A profile that may pull does so by itself.
func (x *exchange) create() error {
	name := strings.TrimPrefix(x.query.String("name"), "/")
	if err := x.query.End(); err != nil {
		return err
	}
	request, err := dockerapi.ReadCreate(x.r)
	if err != nil {
		return err
	}
	var res primitives.Result
	s, err := x.Client.MatchProfile(x.ctx, name, request)
	create := func(approvals []enforce.Approval) (err error) {
		res, err = x.Client.Create(x.ctx, s.Container.Name, s.Name, s.Args, s.Secrets, primitives.Approvals(approvals...))
		return err
	}
	if err == nil {
		err = create(nil)
	}
	if denial := approvable(err); denial != nil && x.Approve != nil {
		err = x.Approve(x.ctx, denial, create)
	}
	if isNotFound(err) {
		return errors.New(err.Error())
	} else if err != nil {
		return err
	}
	return reply(x, http.StatusCreated, container.CreateResponse{ID: res.Container.ID, Warnings: []string{}})
}
