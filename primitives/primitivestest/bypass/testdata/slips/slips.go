// Package slips is analysed and never run. Each comment is the start of its line's report.
package slips

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	_ "github.com/docker/cli/cli/connhelper/ssh" // imports the engine client github.com/docker/cli
	_ "github.com/moby/moby/client"              // imports the engine client github.com/moby/moby/client

	"github.com/capdock/capdock/primitives"
)

const (
	tool   = "dock" + "er"
	socket = "/var/run/docker.sock"
)

var binary = "/usr/bin/podman"

func commands(ctx context.Context, name, dir string) {
	exec.Command(tool, "ps")                                      // runs the docker CLI
	exec.CommandContext(ctx, "/usr/local/bin/docker", "ps")       // runs the docker CLI
	exec.Command(`C:\Docker\docker.exe`)                          // runs the docker CLI
	exec.Command(binary)                                          // runs the podman CLI
	exec.Command(filepath.Join(dir, "docker-compose"))            // runs the docker-compose CLI
	exec.Command("sudo", "-n", "-u", "root", "docker", "ps")      // runs the docker CLI
	exec.Command("timeout", "5", "env", "A=1", "nerdctl")         // runs the nerdctl CLI
	exec.Command("ssh", "-p", "22", name, "docker ps")            // runs the docker CLI
	exec.Command("sh", "-c", "cd /srv && A=1 docker stop "+name)  // runs the docker CLI
	exec.Command("bash", "-lc", fmt.Sprintf("%s rm %s", tool, 1)) // runs the docker CLI
	exec.Command("sudo", "sh", "-c", `echo "$(docker ps -q)"`)    // runs the docker CLI
	exec.LookPath("docker")                                       // runs the docker CLI
	syscall.Exec("/usr/bin/docker", nil, nil)                     // runs the docker CLI
	os.StartProcess("/bin/sh", []string{"sh", "-c", tool}, nil)   // runs the docker CLI
	_ = &exec.Cmd{Path: "/usr/bin/docker"}                        // runs the docker CLI

	argv := []string{"sudo"}
	argv = append(argv, "docker", "stop")
	exec.Command(argv[0], argv[1:]...) // runs the docker CLI
	fields := strings.Fields("docker ps")
	exec.Command(fields[0]) // runs the docker CLI

	run("ls")
	run("sudo", "docker", "ps")
}

func run(program string, args ...string) {
	exec.Command(program, args...) // runs the docker CLI
}

type Node struct{ Host string }

func sockets() {
	net.Dial("unix", socket)                    // names the engine socket docker.sock
	net.Dial("unix", "/run/podman/podman.sock") // names the engine socket podman.sock
	_ = filepath.Join("/run", "docker"+".sock") // names the engine socket docker.sock
	_ = Node{Host: socket}                      // names the engine socket docker.sock
	_ = url.URL{Host: "//./pipe/docker_engine"} // names the engine socket docker_engine

	shared := socket // names the engine socket docker.sock
	net.Dial("unix", shared)
	_ = primitives.Node{
		Host: "unix://" + shared,
		Dial: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("unix", socket) // names the engine socket docker.sock
		},
	}
}
