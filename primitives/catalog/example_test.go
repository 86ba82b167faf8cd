package catalog_test

import (
	"fmt"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives/catalog"
)

func ExampleParse() {
	_, err := catalog.Parse([]byte(`
commands:
  log.tail:
    argv: [tail, -n, "{lines}", /var/log/web.log]
    efect: read
    params: {lines: {type: int, min: 1, max: 1000}}
`))
	fmt.Println(err)
	// Output: catalog:5: command "log.tail": unknown key "efect"; did you mean "effect"?
}

func ExampleNew() {
	_, err := catalog.New(catalog.Spec{Commands: map[string]catalog.Command{
		"log.tail": {
			Argv:   []string{"tail", "-n", "{lines}", "/var/log/web.log"},
			Effect: capability.Read,
			Params: map[string]catalog.Param{"lines": {Type: catalog.Int, Min: 1, Max: new(int64(1000))}},
		},
	}})
	fmt.Println(err)
	// Output: <nil>
}
