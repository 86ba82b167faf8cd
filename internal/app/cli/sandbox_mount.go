package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// mountable returns the true path of a repository and its owner, unless an agent that can write its
// working tree could thereby read the keys in configDir, or have git on the host run its code.
func mountable(repository, configDir string, engine foundEngine) (path, user string, err error) {
	if !strings.HasPrefix(engine.Host, "unix://") {
		return "", "", errors.New("the engine is not on a local socket, so the path would mean a folder of another machine; leave --mount out, and copy the project in")
	}
	// Hazards are judged by a path's spelling.
	if path, err = truePath(repository); err != nil {
		return "", "", err
	}
	if configDir, err = truePath(configDir); err != nil {
		return "", "", err
	}
	top, err := os.Stat(path)
	if err != nil {
		return "", "", err
	}
	if git, err := os.Lstat(filepath.Join(path, ".git")); err != nil || !git.IsDir() {
		return "", "", fmt.Errorf("%s has no .git folder; name the top of a clone, and not a linked worktree", path)
	}
	settings, err := os.ReadFile(filepath.Join(path, ".git", "config"))
	if err != nil {
		return "", "", err
	}
	const useCopy = "; leave --mount out, and copy the project in"
	_, noSubmodules := os.Lstat(filepath.Join(path, ".gitmodules"))
	switch uid, gid, known := ownerOf(top); {
	case contains(top, configDir):
		return "", "", fmt.Errorf("the agent could read the keys and change the config, which would be inside %s; run init in a folder outside it", path)
	case noSubmodules == nil:
		return "", "", errors.New("the repository has submodules, whose .git the agent could replace with its own config" + useCopy)
	case bytes.Contains(bytes.ToLower(settings), []byte("hookspath")):
		return "", "", errors.New("the repository sets core.hooksPath, so git may run hooks that the agent wrote" + useCopy)
	case !known || uid == 0:
		return "", "", fmt.Errorf("the sandbox runs as the owner of %s, which must be a user other than root%s", path, useCopy)
	default:
		return path, fmt.Sprintf("%d:%d", uid, gid), nil
	}
}

// truePath makes a path absolute, and follows the links in as much of it as exists.
func truePath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(path)
	if parent := filepath.Dir(path); errors.Is(err, fs.ErrNotExist) && parent != path {
		resolved, err = truePath(parent)
		resolved = filepath.Join(resolved, filepath.Base(path))
	}
	return resolved, err
}

// contains compares files and not names, since a file system may ignore case.
func contains(folder fs.FileInfo, path string) bool {
	if info, err := os.Stat(path); err == nil && os.SameFile(info, folder) {
		return true
	}
	parent := filepath.Dir(path)
	return parent != path && contains(folder, parent)
}
