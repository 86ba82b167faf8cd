package catalog_test

import (
	"context"
	"fmt"
	"log"

	"github.com/capdock/capdock/primitives/catalog"
)

func Example() {
	cat, err := catalog.Parse([]byte(`
commands:
  log.tail:
    argv: [tail, -n, "{lines}", /var/log/web.log]
    effect: read
    params: {lines: {type: int, min: 1, max: 1000}}
`))
	if err != nil {
		log.Fatal(err)
	}
	_, err = cat.BindCommand("log.tail", map[string]any{"lines": "20; reboot"})
	fmt.Println(err)

	bound, err := cat.BindCommand("log.tail", map[string]any{"lines": 20})
	if err != nil {
		log.Fatal(err)
	}
	process, err := bound.Render(context.Background(), nil, nil)
	fmt.Println(process.Argv, err)
	// Output:
	// command "log.tail": argument "lines" must be a whole number from 1 to 1000
	// [tail -n 20 /var/log/web.log] <nil>
}
