package main

import "net/netip"

// The containers that all benches of a node share.
const (
	databaseServer = "benchpress-db"
	gateway        = "benchpress-gateway"
)

// nodeLabel is on every bench, and says which node it belongs to.
const nodeLabel = "benchpress.node"

// A Bench is the service's record of one customer's container.
type Bench struct {
	Name, Node, Image string
	Site, Database    string
	Apps              []string
	Owner             Owner

	// ID is the container's, once it is deployed. Names are reused, so later jobs go by this.
	ID string
}

// routeFile tells the gateway where the site is. Unlike the bench's name, the database's is never reused.
func (b Bench) routeFile() string { return b.Database + ".json" }

// An Owner is the person whom a bench is for. All of it is typed into a web form.
type Owner struct {
	Account, Email, Title string
	Address               netip.Addr // on the VPN
}
