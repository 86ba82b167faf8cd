package calls

import "context"

var (
	origin      = positional("from", Text, "the old path")
	destination = positional("to", Text, "the new path, which must not exist")
	recursive   = Field{Name: "recursive", Type: Bool, Short: "r", Help: "delete a folder and all in it"}
	executable  = Field{Name: "executable", Type: Bool, Help: "by default true; false takes the bit away"}
)

func moveFile(ctx context.Context, in *invocation) (any, error) {
	return in.MoveFile(ctx, in.container(), in.root(), in.values.text(origin.Name), in.values.text(destination.Name), in.options...)
}

func makeFolder(ctx context.Context, in *invocation) (any, error) {
	return in.MakeFolder(ctx, in.container(), in.root(), in.path(), in.options...)
}

func setExecutable(ctx context.Context, in *invocation) (any, error) {
	on, given := in.values[executable.Name].(bool)
	return in.SetExecutable(ctx, in.container(), in.root(), in.path(), on || !given, in.options...)
}

func deleteFile(ctx context.Context, in *invocation) (any, error) {
	if !get[bool](in.values, recursive.Name) {
		return applying("delete")(ctx, in)
	}
	if _, given := in.values[version.Name]; given {
		return nil, &InputError{version.Name, "is for one file, so it cannot go with recursive"}
	}
	return in.DeleteTree(ctx, in.container(), in.root(), in.path(), in.options...)
}
