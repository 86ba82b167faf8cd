package bypass

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"regexp"

	"golang.org/x/tools/go/analysis"
)

const nodeType = "github.com/capdock/capdock/primitives.Node"

var sockets = regexp.MustCompile(`\b((docker|podman|containerd)\.sock|docker_engine)\b`)

// checkSockets reports a constant where it is used and not where it is declared, so that a Node's
// Host can have a name.
func checkSockets(pass *analysis.Pass, files []*ast.File) {
	hosts := hostValues(pass.TypesInfo, files)
	for _, file := range files {
		ast.Inspect(file, func(node ast.Node) bool {
			if decl, ok := node.(*ast.GenDecl); ok && decl.Tok == token.CONST {
				return false
			}
			expr, ok := node.(ast.Expr)
			if !ok {
				return true
			}
			value := pass.TypesInfo.Types[expr].Value
			if value == nil || value.Kind() != constant.String {
				return true
			}
			if socket := sockets.FindString(constant.StringVal(value)); socket != "" && !hosts[expr] {
				pass.ReportRangef(expr, "names the engine socket %s outside the Host of a primitives.Node; %s", socket, remedy)
			}
			return false
		})
	}
}

// hostValues returns the syntax that goes into the Host of a Node: directly, or through a variable
// that serves for nothing else.
func hostValues(info *types.Info, files []*ast.File) map[ast.Node]bool {
	hosts := map[ast.Node]bool{}
	mark := func(value ast.Expr) {
		ast.Inspect(value, func(node ast.Node) bool {
			_, isFunc := node.(*ast.FuncLit)
			hosts[node] = true
			return !isFunc
		})
	}
	stored, targets := map[types.Object][]ast.Expr{}, map[ast.Node]bool{}
	for _, file := range files {
		for node := range ast.Preorder(file) {
			for _, value := range fieldValues(info, node, nodeType, "Host") {
				mark(value)
			}
			for target, value := range assignments(node) {
				v := objectOf(info, target)
				stored[v], targets[target] = append(stored[v], value), true
			}
		}
	}

	asHost, otherwise := map[types.Object]bool{}, map[types.Object]bool{}
	for _, file := range files {
		ast.Inspect(file, func(node ast.Node) bool {
			if name, ok := node.(*ast.Ident); ok && hosts[name] {
				asHost[info.Uses[name]] = true
			} else if ok && !targets[name] {
				otherwise[info.Uses[name]] = true
			}
			return !isEmptinessTest(info, node)
		})
	}
	for v := range asHost {
		// Another package could put an exported variable to any use.
		if v != nil && !v.Exported() && !otherwise[v] {
			for _, value := range stored[v] {
				mark(value)
			}
		}
	}
	return hosts
}

// isEmptinessTest recognises host == "", which is how a default is chosen, and is no use of host.
func isEmptinessTest(info *types.Info, node ast.Node) bool {
	test, ok := node.(*ast.BinaryExpr)
	if !ok || test.Op != token.EQL && test.Op != token.NEQ {
		return false
	}
	value := info.Types[test.Y].Value
	return objectOf(info, test.X) != nil && value != nil && value.ExactString() == `""`
}
