package calls

import (
	"context"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives"
)

// Local returns the calls that name a folder of this machine. No token limits such a path, so they are not
// among [All], and no server may offer them.
func Local() []Call {
	fields := func(where string, more ...Field) []Field {
		return append([]Field{
			container, positional("root", Entry, "the declared root"), positional(path.Name, Text, where+`, relative to the root, or "."`),
			option("args", Arguments, "the root's arguments, if it declares any", primitives.RootArgs),
		}, more...)
	}
	from := Field{Name: "from", Type: Text, Required: true, Help: "the `folder` on this machine whose content to put"}
	to := Field{Name: "to", Type: Text, Required: true, Help: "an empty or new `folder` on this machine"}
	return []Call{{
		Name: "file-put", Verb: capability.FileWrite, Summary: "Copy a folder of this machine into a container",
		Fields: fields("the folder to put it in", from, operation), run: transfer((*primitives.Client).PutFolder, from),
	}, {
		Name: "file-get", Verb: capability.FileRead, Summary: "Copy a folder of a container to this machine",
		Fields: fields("the folder to get", to), run: transfer((*primitives.Client).GetFolder, to),
	}}
}

type folderMethod func(c *primitives.Client, ctx context.Context, container, root, dir string, host primitives.HostFolder, opts ...primitives.Option) (primitives.TreeResult, error)

func transfer(method folderMethod, host Field) runner {
	return func(ctx context.Context, in *invocation) (any, error) {
		folder := primitives.HostFolder(in.values.text(host.Name))
		return method(in.Client, ctx, in.container(), in.root(), in.path(), folder, append(in.options, primitives.OnProgress(in.Moved))...)
	}
}
