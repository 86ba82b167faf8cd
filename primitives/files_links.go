package primitives

import (
	"path"
	"strings"

	"github.com/capdock/capdock/internal/docker/redact"
	"github.com/capdock/capdock/internal/shim/wire"
)

// describeFile is [fileInfo] with a link's target, unless that is the name of a path which the token's caveats hide.
func (t *target) describeFile(root wire.Root, e wire.Entry) FileInfo {
	info := fileInfo(e)
	if e.Kind != wire.Link {
		return info
	}
	e.Target = strings.ToValidUTF8(e.Target, "\uFFFD")
	if name, under := below(root.Path, leadsTo(root, e)); !under || t.permit.AllowsPath(name) {
		info.Target = redact.String(e.Target, t.containerSecrets())
	}
	return info
}

// leadsTo returns the absolute path that a link spells. It follows no link on the way there.
func leadsTo(root wire.Root, link wire.Entry) string {
	if path.IsAbs(link.Target) {
		return path.Clean(link.Target)
	}
	return path.Join(root.Path, path.Dir(link.Path), link.Target)
}

// below returns name relative to folder, if it is in it or is the folder itself. Both are clean and absolute.
func below(folder, name string) (relative string, under bool) {
	if name == folder {
		return ".", true
	}
	return strings.CutPrefix(name, strings.TrimSuffix(folder, "/")+"/")
}
