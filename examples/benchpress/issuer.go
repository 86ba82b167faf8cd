package main

import (
	"crypto"
	"fmt"
	"time"

	"github.com/capdock/capdock/capability"
)

// jobTTL leaves a job time to wait in the queue, and to be retried.
const jobTTL = time.Hour

// An Issuer is the control plane. It has the signing key and no Docker socket, and gives each job a
// token for that job alone.
type Issuer struct{ Key crypto.Signer }

// Database allows making and starting the node's database server, from this one image.
func (i Issuer) Database(node, image string) (capability.Token, error) {
	return capability.Mint(i.Key, capability.Spec{
		Subject: "database",
		TTL:     jobTTL,
		Grants: []capability.Grant{{
			Nodes:      []string{node},
			Containers: []string{databaseServer},
			Labels:     map[string]string{"benchpress.role": "database"},
			Verbs:      []capability.Verb{capability.Create, capability.Start},
			Profiles:   []string{"database"},
			Values:     map[string][]string{"image": {image}},
		}},
	})
}

// Deploy allows making this bench, its database and its route.
func (i Issuer) Deploy(b Bench) (capability.Token, error) {
	values := map[string][]string{
		"bench": {b.Name}, "node": {b.Node}, "image": {b.Image}, "site": {b.Site},
		"account": {b.Owner.Account}, "email": {b.Owner.Email}, "title": {b.Owner.Title}, "address": {b.Owner.Address.String()},
		"network": networkNumbers(),
	}
	if len(b.Apps) > 0 {
		values["apps"] = b.Apps
	}
	return capability.Mint(i.Key, capability.Spec{
		Subject: "deploy",
		TTL:     jobTTL,
		Grants: []capability.Grant{{
			Nodes:      []string{b.Node},
			Containers: []string{b.Name},
			Labels:     map[string]string{nodeLabel: b.Node},
			Verbs:      []capability.Verb{capability.Create, capability.Start, capability.Remove, capability.Exec, capability.FileWrite},
			Profiles:   []string{"bench"},
			Commands:   []string{"site.*", "user.*", "vpn.up", "vpn.down", "ide.own-config", "web.start"},
			Roots:      []string{"sites", "wireguard", "home"},
			Values:     values,
		}, oneCommand(b.Node, databaseServer, "db.create-user", "db", b.Database), routes(b.Node, capability.FileWrite)},
		Caveats: []string{
			// It may take back a container that would not start, and never one that has run.
			`verb != "remove" || container.state == "created"`,
			ownRoute(b),
		},
	})
}

// Wipe allows removing this bench and its volume, before it is deployed again. It goes by the name alone,
// since the container may be gone, and then there is no label to check.
func (i Issuer) Wipe(b Bench) (capability.Token, error) {
	return capability.Mint(i.Key, capability.Spec{
		Subject: "wipe",
		TTL:     jobTTL,
		Grants:  []capability.Grant{{Nodes: []string{b.Node}, Containers: []string{b.Name}, Verbs: []capability.Verb{capability.Remove}}},
	})
}

// Sweep allows finding and removing the node's benches, once they are too old to be half way
// through a deploy.
func (i Issuer) Sweep(node string) (capability.Token, error) {
	return capability.Mint(i.Key, capability.Spec{
		Subject: "sweep",
		TTL:     jobTTL,
		Grants: []capability.Grant{{
			Nodes:      []string{node},
			Containers: []string{"bench-*"},
			Labels:     map[string]string{nodeLabel: node},
			Verbs:      []capability.Verb{capability.List, capability.Remove},
		}},
		Caveats: []string{`now - container.created > duration("15m")`},
	})
}

// Teardown allows removing this one container, its database and its route, and freeing its address.
func (i Issuer) Teardown(b Bench) (capability.Token, error) {
	return capability.Mint(i.Key, capability.Spec{
		// A fresh token with the same subject finds the records that an earlier one left.
		Subject: "teardown",
		TTL:     jobTTL,
		Grants: []capability.Grant{
			{Nodes: []string{b.Node}, Containers: []string{b.ID}, Verbs: []capability.Verb{capability.Stop, capability.Remove}},
			oneCommand(b.Node, databaseServer, "db.drop", "db", b.Database),
			oneCommand(b.Node, gateway, "vpn.release", "address", b.Owner.Address.String()),
			routes(b.Node, capability.FileDelete),
		},
		Caveats: []string{ownRoute(b)},
	})
}

// oneCommand allows one command with one value, and nothing else in a container that others share.
func oneCommand(node, container, command, param, value string) capability.Grant {
	return capability.Grant{
		Nodes:      []string{node},
		Containers: []string{container},
		Verbs:      []capability.Verb{capability.Exec},
		Commands:   []string{command},
		Values:     map[string][]string{param: {value}},
	}
}

// routes allows one verb on the gateway's route files. It goes with [ownRoute].
func routes(node string, verb capability.Verb) capability.Grant {
	return capability.Grant{Nodes: []string{node}, Containers: []string{gateway}, Verbs: []capability.Verb{verb}, Roots: []string{"routes"}}
}

// ownRoute is a caveat that allows no file in the gateway but the bench's own.
func ownRoute(b Bench) string {
	return fmt.Sprintf(`path == "" || path == %q || container.name != %q`, b.routeFile(), gateway)
}
