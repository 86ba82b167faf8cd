package mcpserver

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/bound"
)

// A model copies absolute paths out of stack traces. They are made relative here, before the call, so the
// library and its caveats see a path's one spelling. What lies under no root is left for the library to refuse.

// pathFields are the fields of file calls, and of the changes in a batch, that hold a path under the root.
var pathFields = []string{"path", "from", "to"}

// relativeTo returns an absolute path as it is named from a folder, if it lies there.
func relativeTo(folder string, given any) (string, bool) {
	name, _ := given.(string)
	// In the container, what comes before .. may be a link.
	if !path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..") {
		return "", false
	}
	rest, under := strings.CutPrefix(path.Clean(name)+"/", strings.TrimSuffix(folder, "/")+"/")
	return path.Clean(rest), under
}

func (t *tool) relativize(catalog *bound.Catalog, input calls.Input) {
	args, _ := input["args"].(map[string]any)
	switch {
	case t.call.Verb == capability.Exec:
		relativizeArgs(catalog, t.entries[0], args)
	case t.call.Verb.OnFiles():
		holders := []map[string]any{input}
		changes, _ := input["changes"].([]any)
		for _, change := range changes {
			if object, ok := change.(map[string]any); ok {
				holders = append(holders, object)
			}
		}
		root := t.rootOf(catalog, input, args)
		if root == nil {
			return
		}
		input["root"] = root.Name
		for _, holder := range holders {
			for _, field := range pathFields {
				if relative, ok := relativeTo(root.Path, holder[field]); ok {
					holder[field] = relative
				}
			}
		}
	}
}

// rootOf returns the root that a call names, or else the one root of the tool that its path lies under.
func (t *tool) rootOf(catalog *bound.Catalog, input calls.Input, args map[string]any) (found *bound.Root) {
	for _, name := range t.entries {
		if !calls.Blank(input["root"]) && input["root"] != name {
			continue
		}
		root, err := catalog.Root(name, args)
		if err != nil {
			continue
		}
		if input["root"] == name {
			return root
		}
		if _, under := relativeTo(root.Path, input["path"]); under && found != nil {
			return nil // roots may differ in their user, so this is the caller's choice
		} else if under {
			found = root
		}
	}
	return found
}

// relativizeArgs binds the command with a stand-in for each absolute path that is refused, which tells
// what root each is meant to be under.
func relativizeArgs(catalog *bound.Catalog, name string, args map[string]any) {
	isAbsolute := func(value any) bool { text, _ := value.(string); return path.IsAbs(text) }
	if !slices.ContainsFunc(slices.Collect(maps.Values(args)), isAbsolute) {
		return
	}
	trial := maps.Clone(args)
	command, err := catalog.Command(name, trial)
	for err != nil {
		refused, ok := errors.AsType[*bound.ArgError](err)
		if !ok || !isAbsolute(trial[refused.Param]) {
			return
		}
		trial[refused.Param] = "stand-in"
		command, err = catalog.Command(name, trial)
	}
	for _, p := range command.Paths {
		if relative, ok := relativeTo(p.Root.Path, args[p.Param]); ok {
			args[p.Param] = relative
		}
	}
}
