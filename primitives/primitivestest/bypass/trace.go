package bypass

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

const (
	// unknown stands for text that is not known until run time.
	unknown = "\uFFFD"

	// maxValues bounds the values kept for one expression, whose number multiplies with each part.
	maxValues = 64

	// maxWords and maxWordLen bound one value, which can double with each statement. They are far
	// beyond any command line that is written out in source.
	maxWords   = 256
	maxWordLen = 8 << 10
)

var formatVerb = regexp.MustCompile(`%[-+# 0-9.]*[a-zA-Z]`)

// words is one value of a string, which is one word, or of a slice of strings.
type words []string

// A tracer works out what the expressions of one package may hold. It ignores the order of
// statements: a variable may hold whatever is ever assigned or passed to it.
type tracer struct {
	info    *types.Info
	sources map[types.Object][]ast.Expr
	known   map[types.Object][]words
}

func trace(info *types.Info, files []*ast.File) *tracer {
	t := &tracer{info, map[types.Object][]ast.Expr{}, map[types.Object][]words{}}
	add := func(to types.Object, value ast.Expr) {
		if to != nil {
			t.sources[to] = append(t.sources[to], value)
		}
	}
	for _, file := range files {
		for node := range ast.Preorder(file) {
			for target, value := range assignments(node) {
				add(objectOf(info, target), value)
			}
			call, ok := node.(*ast.CallExpr)
			if !ok {
				continue
			}
			if f := typeutil.StaticCallee(info, call); f != nil {
				params := f.Signature().Params()
				for i := range min(params.Len(), len(call.Args)) {
					if f.Signature().Variadic() && i == params.Len()-1 {
						add(params.At(i), &ast.CompositeLit{Elts: call.Args[i:]})
					} else {
						add(params.At(i), call.Args[i])
					}
				}
			}
		}
	}
	return t
}

func (t *tracer) eval(expr ast.Expr) []words {
	if value := t.info.Types[expr].Value; value != nil && value.Kind() == constant.String {
		return []words{{constant.StringVal(value)}}
	}
	switch expr := ast.Unparen(expr).(type) {
	case *ast.Ident, *ast.SelectorExpr:
		return t.variable(objectOf(t.info, expr))
	case *ast.CompositeLit:
		return t.list(expr.Elts)
	case *ast.BinaryExpr:
		if expr.Op == token.ADD {
			return t.joined([]ast.Expr{expr.X, expr.Y}, "")
		}
	case *ast.IndexExpr:
		return each(t.from(expr.X, expr.Index), func(w words) words { return w[:1] })
	case *ast.SliceExpr:
		return t.from(expr.X, expr.Low)
	case *ast.CallExpr:
		switch callee(t.info, expr) {
		case "append", "slices.Concat":
			return t.list(expr.Args)
		case "path.Join", "path/filepath.Join":
			return t.joined(expr.Args, "/")
		case "strings.Join":
			return t.joined(expr.Args[:1], " ")
		case "strings.Fields", "strings.Split":
			return each(t.eval(expr.Args[0]), func(w words) words { return strings.Fields(w[0]) })
		case "fmt.Sprintf":
			return each(t.list(expr.Args), format)
		}
	}
	return []words{{unknown}}
}

func (t *tracer) variable(v types.Object) []words {
	if values, ok := t.known[v]; ok {
		return values
	}
	// One that is built from itself, as in a = append(a, b), sees what it has so far.
	t.known[v] = []words{{unknown}}
	var values []words
	for _, source := range t.sources[v] {
		values = bounded(slices.Concat(values, t.eval(source)))
		t.known[v] = values
	}
	return t.known[v]
}

// list returns the values of exprs side by side, with slices spread out.
func (t *tracer) list(exprs []ast.Expr) []words {
	lists := []words{nil}
	for _, expr := range exprs {
		var longer []words
		for _, value := range t.eval(expr) {
			for _, list := range lists {
				both := slices.Concat(list, value)
				longer = append(longer, both[:min(len(both), maxWords)])
			}
		}
		lists = bounded(longer)
	}
	return lists
}

func (t *tracer) joined(exprs []ast.Expr, separator string) []words {
	return each(t.list(exprs), func(w words) words { return clipped(strings.Join(w, separator)) })
}

// from returns the values of a slice from an index on. An index that is not a constant counts as 0.
func (t *tracer) from(slice, index ast.Expr) []words {
	var low int64
	if value := t.info.Types[index].Value; value != nil && value.Kind() == constant.Int {
		low, _ = constant.Int64Val(value)
	}
	return each(t.eval(slice), func(w words) words {
		if low < 0 || low >= int64(len(w)) {
			return words{unknown}
		}
		return w[low:]
	})
}

func format(w words) words {
	args := w[1:]
	return clipped(formatVerb.ReplaceAllStringFunc(w[0], func(string) string {
		if len(args) == 0 {
			return unknown
		}
		next := args[0]
		args = args[1:]
		return next
	}))
}

func clipped(word string) words { return words{word[:min(len(word), maxWordLen)]} }

// each changes every value. It never passes change an empty one.
func each(values []words, change func(words) words) []words {
	changed := make([]words, len(values))
	for i, w := range values {
		if len(w) == 0 {
			w = words{unknown}
		}
		changed[i] = change(w)
	}
	return changed
}

// bounded drops repeats, and beyond maxValues prefers the values that mention an engine's tool.
func bounded(values []words) []words {
	slices.SortFunc(values, slices.Compare)
	values = slices.CompactFunc(values, slices.Equal)
	if len(values) <= maxValues {
		return values
	}
	var suspect, rest []words
	for _, w := range values {
		if slices.ContainsFunc(w, func(word string) bool { return toolInScript(words{word}) != "" }) {
			suspect = append(suspect, w)
		} else {
			rest = append(rest, w)
		}
	}
	return slices.Concat(suspect, rest)[:maxValues]
}
