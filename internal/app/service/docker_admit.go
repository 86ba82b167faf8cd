package service

import (
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/primitives"
)

// nodeHeader picks a node on the HTTP listener, for a token that is good on several.
const nodeHeader = "Capdock-Node"

// An admission is who sent a request for Docker's API, and what answers it.
type admission struct {
	token   capability.Token // that came with it, on the HTTP listener
	caller  *Caller
	group   capability.ID // that its limits are counted by
	name    string        // that its execs answer to
	showEnv []string

	// client is the request's own copy, so that a newer one can take its place after a wait for approval.
	client   primitives.Client
	snapshot *Snapshot
	unpin    func() // lets a reload close the snapshot's fleet
}

// admit identifies the caller, and counts the request against its limits until release is called.
func (d *dockerRequest) admit(call bool) (release func(), err error) {
	d.unpin = func() {}
	free := func() {}
	release = func() { free(); d.unpin() }
	if d.entry == nil {
		if d.token, err = bearerOf(d.r); err != nil {
			return nil, err
		}
	}
	if err = d.identifyCaller(); err == nil {
		var held func()
		if held, err = d.limits.queue(d.r.Context(), d.group, &d.snapshot.Config.Serve, call); err == nil {
			free, err = held, d.connect()
		}
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// refresh moves the request to the config and the token that are in force now.
func (d *dockerRequest) refresh() error {
	if err := d.identifyCaller(); err != nil {
		return err
	}
	return d.connect()
}

// identifyCaller pins the config that is in force, and checks the caller's token under it.
func (d *dockerRequest) identifyCaller() (err error) {
	for {
		d.unpin()
		d.snapshot, d.unpin = d.Acquire()
		// A reload at this very moment may have withdrawn the token that was just fetched.
		if err = d.identifyOnce(); err == nil || d.snapshot == d.Current() {
			return err
		}
	}
}

func (d *dockerRequest) identifyOnce() (err error) {
	ctx, e, token := d.r.Context(), d.entry, d.token
	if e != nil {
		if e.life.Err() != nil && d.closed.Err() == nil {
			return errEntryGone
		}
		if token, err = d.entryToken(ctx, e, d.snapshot); err != nil {
			return err
		}
	}
	caller, err := d.identify(ctx, d.snapshot, token)
	if err != nil {
		return err
	}
	if d.caller = caller; e == nil {
		d.group, d.name = caller.firstLink(), string(caller.ID())
		return nil
	}
	// A link's ID is hex, so no token can have this one.
	d.name, d.showEnv = "gateway "+e.name, d.snapshot.Config.Gateways[e.name].ShowEnv
	d.group = capability.ID(d.name)
	return nil
}

func (d *dockerRequest) connect() (err error) {
	var client *primitives.Client
	var node string
	if d.entry != nil {
		client, err = d.clientOf(d.r.Context(), d.entry, d.snapshot, d.caller.Token)
	} else if node, err = d.bearerNode(); err == nil {
		client, err = d.snapshot.Fleet.Client(d.r.Context(), d.caller.Token, node)
	}
	if err == nil {
		d.client = *client
	}
	return err
}

// bearerNode returns the node that the request names, or else the only one that its token is good for.
func (d *dockerRequest) bearerNode() (string, error) {
	named := d.r.Header.Values(nodeHeader)
	if len(named) == 1 {
		return named[0], nil
	}
	nodes := slices.DeleteFunc(slices.Clone(d.snapshot.Nodes), func(node string) bool {
		return slices.ContainsFunc(d.caller.Links, func(link capability.Link) bool { return !covers(link, node) })
	})
	switch {
	case len(named) > 1 || len(nodes) > 1:
		return "", &calls.InputError{Reason: "say which node is meant in one " + nodeHeader + " header, or narrow the token to one of " + strings.Join(nodes, ", ")}
	case len(nodes) == 0:
		return d.snapshot.Nodes[0], nil // and the gate says why not
	}
	return nodes[0], nil
}

func covers(link capability.Link, node string) bool {
	return (link.Node == "" || link.Node == node) && (len(link.Grants) == 0 || slices.ContainsFunc(link.Grants, func(g capability.Grant) bool {
		return names.MatchAny(g.Nodes, node)
	}))
}
