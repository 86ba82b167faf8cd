// Package leaky shows an internal type in each way that the API test must find.
package leaky

import "github.com/capdock/capdock/internal/jws"

type (
	Alias     = jws.Date
	Defined   jws.Date
	Interface interface{ Method(map[string]jws.Date) }
	Struct    struct {
		embedded
		Field  []*jws.Date
		hidden jws.Date
	}
	embedded struct{ Promoted jws.Date }
)

var Var chan jws.Date

func Func() func(jws.Date) { return nil }

func (*Struct) Method() (d jws.Date) { return d }

func (Struct) hiddenMethod(jws.Date) {}
