// Package clean comes close to every rule, and breaks none.
package clean

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"

	_ "github.com/containerd/errdefs"
	_ "github.com/moby/moby/api/types/container"

	"github.com/capdock/capdock/primitives"
)

const local = "unix:///var/run/docker.sock"

var hostFlag = flag.String("host", local, "the engine")

func nodes() map[string]*primitives.Node {
	var assigned primitives.Node
	assigned.Host = "unix:///run/docker.sock"
	host := os.Getenv("DOCKER_HOST")
	if host == "" {
		host = local
	}
	return map[string]*primitives.Node{
		"literal":  {Host: "unix:///var/run/docker.sock"},
		"constant": {Host: cmp.Or(os.Getenv("DOCKER_HOST"), local)},
		"flag":     {Host: *hostFlag},
		"variable": {Host: host},
		"assigned": &assigned,
	}
}

func commands(name string) {
	fmt.Println("docker", "ps")
	exec.Command(name, "docker")
	exec.Command("dockerize")
	exec.Command("sudo", "systemctl", "status", "docker", "docker.socket")
	exec.Command("sh", "-c", "grep docker /etc/group | wc -l")
}
