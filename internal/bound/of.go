package bound

import "github.com/capdock/capdock/internal/inner"

// Of returns what a *catalog.Catalog holds. That of a nil one is nil, and declares nothing.
func Of[Public interface {
	comparable
	inner.Holder[*Catalog]
}](public Public) *Catalog {
	var none Public
	if public == none {
		return nil
	}
	return inner.Of(public)
}
