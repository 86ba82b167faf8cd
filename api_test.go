package capdock_test

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

func isInternal(path string) bool { return strings.HasPrefix(path, module+"/internal/") }

// An apiWalk follows all that a user can name or reach, and notes the way to each internal type.
type apiWalk struct {
	seen  map[types.Type]bool
	leaks []string
}

func (w *apiWalk) walk(way string, t types.Type) {
	if named, ok := t.(interface{ Obj() *types.TypeName }); ok && named.Obj().Pkg() != nil && isInternal(named.Obj().Pkg().Path()) {
		w.leaks = append(w.leaks, way)
		return
	}
	if w.seen[t] {
		return
	}
	w.seen[t] = true
	switch t := t.(type) {
	case *types.Alias:
		w.walk(way, t.Rhs())
	case *types.Named:
		for arg := range t.TypeArgs().Types() {
			w.walk(way, arg)
		}
		if pkg := t.Obj().Pkg(); pkg == nil || !strings.HasPrefix(pkg.Path(), module) {
			return
		}
		for param := range t.TypeParams().TypeParams() {
			w.walk(way, param)
		}
		for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
			w.member(way, method.Obj())
		}
		w.walk(way, t.Underlying())
	case *types.Struct:
		w.fields(way, t)
	case *types.Interface:
		for method := range t.Methods() {
			w.member(way, method)
		}
		for embedded := range t.EmbeddedTypes() {
			if union, ok := embedded.(*types.Union); ok {
				for term := range union.Terms() {
					w.walk(way, term.Type())
				}
			}
		}
	case *types.Signature:
		for param := range t.TypeParams().TypeParams() {
			w.walk(way, param)
		}
		for _, list := range []*types.Tuple{t.Params(), t.Results()} {
			for v := range list.Variables() {
				w.walk(way, v.Type())
			}
		}
	case *types.TypeParam:
		w.walk(way, t.Constraint())
	case *types.Map:
		w.walk(way, t.Key())
		w.walk(way, t.Elem())
	case interface{ Elem() types.Type }: // a pointer, slice, array or channel
		w.walk(way, t.Elem())
	}
}

func (w *apiWalk) member(way string, member types.Object) {
	if member.Exported() {
		w.walk(way+"."+member.Name(), member.Type())
	}
}

// fields includes those that an unexported embedded struct promotes.
func (w *apiWalk) fields(way string, s *types.Struct) {
	for field := range s.Fields() {
		w.member(way, field)
		embedded := field.Type().Underlying()
		if pointer, ok := embedded.(*types.Pointer); ok {
			embedded = pointer.Elem().Underlying()
		}
		if promoted, ok := embedded.(*types.Struct); ok && field.Embedded() && !field.Exported() {
			w.walk(way, promoted)
		}
	}
}

// leaks returns each way from a package's exported names to an internal type.
func leaks(pkg *packages.Package) []string {
	w := apiWalk{seen: map[types.Type]bool{}}
	for _, name := range pkg.Types.Scope().Names() {
		w.member(pkg.Name, pkg.Types.Scope().Lookup(name))
	}
	// Of "type A internal.B", go/types keeps only B's underlying type, but the documentation shows B.
	for _, file := range pkg.Syntax {
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok && spec.Name.IsExported() && pkg.TypesInfo.Defs[spec.Name].Parent() == pkg.Types.Scope() {
				w.walk(pkg.Name+"."+spec.Name.Name, pkg.TypesInfo.TypeOf(spec.Type))
			}
		}
	}
	slices.Sort(w.leaks)
	return slices.Compact(w.leaks)
}

func load(t *testing.T, patterns ...string) []*packages.Package {
	t.Helper()
	mode := packages.NeedName | packages.NeedTypes | packages.NeedSyntax | packages.NeedTypesInfo
	loaded, err := packages.Load(&packages.Config{Context: t.Context(), Mode: mode}, patterns...)
	require.NoError(t, err)
	require.NotEmpty(t, loaded)
	require.Zero(t, packages.PrintErrors(loaded))
	return loaded
}

func TestNoInternalTypeShowsInThePublicAPI(t *testing.T) {
	public := slices.DeleteFunc(goList(t, "-f", `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, "./..."), func(path string) bool {
		return path == "" || isInternal(path)
	})
	require.Contains(t, public, module+"/primitives/primitivestest")
	for _, pkg := range load(t, public...) {
		assert.Empty(t, leaks(pkg), pkg.PkgPath)
	}
}

func TestTheAPIWalkFindsEachKindOfLeak(t *testing.T) {
	assert.Equal(t, []string{
		"leaky.Alias", "leaky.Defined", "leaky.Func", "leaky.Interface.Method", "leaky.Struct.Field", "leaky.Struct.Method",
		"leaky.Struct.Promoted", "leaky.Var",
	}, leaks(load(t, "./testdata/leaky")[0]))
}

func TestTheExamplesImportNothingInternal(t *testing.T) {
	for _, importer := range importers(t, module+"/internal/") {
		assert.False(t, strings.HasPrefix(importer, "examples/"), "%s cannot be copied", importer)
	}
	checked := 0
	for path, text := range files(t, "example_test.go") {
		if !strings.HasPrefix(path, "internal/") {
			checked++
			assert.False(t, strings.Contains(text, `"`+module+"/internal/"), "%s cannot be copied", path)
		}
	}
	assert.Positive(t, checked)
}
