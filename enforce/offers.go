package enforce

import (
	"context"
	"slices"

	"github.com/capdock/capdock/capability"
)

// Offers is for building menus. It returns nil if the token may allow the request's verb, with its
// command, profile or root, on some container of the node and with some arguments.
//
// The request's Args describe the parameters: whether every value is Declared, and otherwise any
// default. The result has an entry for each parameter that the token holds to a list, with all the
// values that it may allow.
func (in enforcerInternals) Offers(ctx context.Context, token capability.Token, request Request) (map[string][]string, error) {
	parameters := request.Args
	request.Args = nil
	d := decision{e: in.e, request: &request}
	if err := d.checkCall(ctx, token, anyCall); err != nil {
		return nil, d.nameCall(err)
	}
	offered := map[string][]string{}
	for i := range d.token.Links {
		link := d.scope(i, request.Verb, anyContainer)
		for name, values := range link.listed(parameters) {
			if earlier, bound := offered[name]; bound {
				values = slices.DeleteFunc(values, func(v string) bool { return !slices.Contains(earlier, v) })
			}
			slices.Sort(values)
			offered[name] = slices.Compact(values)
		}
	}
	return offered, nil
}

// listed returns, for each parameter, the values to which the link's matching grants limit it.
func (s *scope) listed(parameters []Arg) map[string][]string {
	listed, lists, matching := map[string][]string{}, map[string]int{}, 0
	for i := range s.grants {
		if s.match(&s.grants[i]) == fits {
			matching++
			for name, values := range s.grants[i].Values {
				listed[name] = append(listed[name], values...)
				lists[name]++
			}
		}
	}
	// A grant that lists no values for a parameter may cover other containers. There it allows any value that
	// needs no signature from this link.
	for name, n := range lists {
		switch i := slices.IndexFunc(parameters, func(a Arg) bool { return a.Name == name }); {
		case n == matching:
		case !s.first || i >= 0 && parameters[i].Declared:
			delete(listed, name)
		case i >= 0:
			listed[name] = append(listed[name], parameters[i].Values...)
		}
	}
	return listed
}
