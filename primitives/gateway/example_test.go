package gateway_test

import (
	"log"
	"net"
	"net/http"
	"path/filepath"

	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/gateway"
)

// Whoever can open the socket has the token's powers, so it goes in a folder that only the program can reach.
func ExampleNew() {
	var client *primitives.Client // from Fleet.Client or Fleet.ClientFrom
	const privateFolder = "/run/router"

	listener, err := net.Listen("unix", filepath.Join(privateFolder, "docker.sock"))
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{Handler: gateway.New(client, gateway.Options{ShowEnv: []string{"VIRTUAL_HOST"}})}
	go func() { log.Print(server.Serve(listener)) }()
}
