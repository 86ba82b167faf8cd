// Package inner lets capdock's public packages share what is no part of their API.
//
// A public type embeds a [Part] under an unexported name. That adds nothing to its documentation, and
// only code that can import this package can take the part out.
package inner

// A Part holds one value.
type Part[T any] struct{ value T }

// New returns a part that holds value.
func New[T any](value T) Part[T] { return Part[T]{value} }

func (p Part[T]) part() T { return p.value }

// A Holder is a [Part], or a type that embeds one.
type Holder[T any] interface{ part() T }

// Of returns what holder holds.
func Of[T any](holder Holder[T]) T { return holder.part() }
