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

// standIns returns the files of the stand-in images: this machine's busybox, the programs, and the folders that they expect.
func standIns(ctx context.Context) ([]practice.File, error) {
	shell, err := os.ReadFile(busybox)
	if err != nil {
		return nil, fmt.Errorf("install busybox-static: %w", err)
	}
	applets, err := exec.CommandContext(ctx, busybox, "--list").Output()
	if err != nil {
		return nil, err
	}
	scripts, err := programs.ReadDir("programs")
	if err != nil {
		return nil, err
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
			return nil, err
		}
		files = append(files, practice.File{Name: "bin/" + script.Name(), Mode: 0o755, Data: text})
		taken[script.Name()] = true
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if !taken[applet] {
			files = append(files, practice.File{Name: "bin/" + applet, LinkTo: "busybox"})
		}
	}
	return files, nil
}
