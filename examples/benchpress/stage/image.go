package stage

import (
	"context"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/capdock/capdock/examples/practice"
)

const busybox = "/bin/busybox"

//go:embed programs
var programs embed.FS

// image makes the stand-in image: this machine's busybox, the programs, and the folders that they expect.
func image(ctx context.Context, docker *practice.Docker) (string, error) {
	shell, err := os.ReadFile(busybox)
	if err != nil {
		return "", fmt.Errorf("install busybox-static: %w", err)
	}
	applets, err := exec.CommandContext(ctx, busybox, "--list").Output()
	if err != nil {
		return "", err
	}
	scripts, err := programs.ReadDir("programs")
	if err != nil {
		return "", err
	}

	var files []practice.File
	for _, folder := range []string{"bin/", "sites/", "backups/", "databases/", "routes/", "etc/wireguard/"} {
		files = append(files, practice.File{Name: folder, Mode: 0o755})
	}
	files = append(files, practice.File{Name: "bin/busybox", Mode: 0o755, Data: shell})
	taken := map[string]bool{"busybox": true}
	for _, script := range scripts {
		text, err := programs.ReadFile("programs/" + script.Name())
		if err != nil {
			return "", err
		}
		files = append(files, practice.File{Name: "bin/" + script.Name(), Mode: 0o755, Data: text})
		taken[script.Name()] = true
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if !taken[applet] {
			files = append(files, practice.File{Name: "bin/" + applet, LinkTo: "busybox"})
		}
	}
	return docker.MakeImage(ctx, "capdock-benchpress", files...)
}
