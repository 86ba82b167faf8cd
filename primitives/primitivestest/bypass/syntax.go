package bypass

import (
	"go/ast"
	"go/types"
	"iter"
	"strings"
)

// assignments yields each target and value of an assignment, a declaration or a keyed element.
func assignments(node ast.Node) iter.Seq2[ast.Expr, ast.Expr] {
	var targets, values []ast.Expr
	switch node := node.(type) {
	case *ast.AssignStmt:
		targets, values = node.Lhs, node.Rhs
	case *ast.KeyValueExpr:
		targets, values = []ast.Expr{node.Key}, []ast.Expr{node.Value}
	case *ast.ValueSpec:
		for _, name := range node.Names {
			targets = append(targets, name)
		}
		values = node.Values
	}
	return func(yield func(target, value ast.Expr) bool) {
		for i := 0; len(targets) == len(values) && i < len(values) && yield(targets[i], values[i]); i++ {
			continue
		}
	}
}

// objectOf returns the variable, field or constant that expr names, or nil.
func objectOf(info *types.Info, expr ast.Expr) types.Object {
	switch expr := ast.Unparen(expr).(type) {
	case *ast.Ident:
		return info.ObjectOf(expr)
	case *ast.SelectorExpr:
		return info.ObjectOf(expr.Sel)
	}
	return nil
}

// fieldValues returns what a literal or an assignment stores in one field of a struct type, which
// is named as in "os/exec.Cmd".
func fieldValues(info *types.Info, node ast.Node, typeName, fieldName string) (values []ast.Expr) {
	nodes := []ast.Node{node}
	if literal, ok := node.(*ast.CompositeLit); ok {
		for _, element := range literal.Elts {
			nodes = append(nodes, element)
		}
	}
	for _, node := range nodes {
		for target, value := range assignments(node) {
			if field := objectOf(info, target); field != nil && field.Name() == fieldName && isFieldOf(field, typeName) {
				values = append(values, value)
			}
		}
	}
	return values
}

func isFieldOf(field types.Object, typeName string) bool {
	if field.Pkg() == nil {
		return false
	}
	name, ok := strings.CutPrefix(typeName, field.Pkg().Path()+".")
	owner := field.Pkg().Scope().Lookup(name)
	if !ok || owner == nil {
		return false
	}
	found, _, _ := types.LookupFieldOrMethod(owner.Type(), true, field.Pkg(), field.Name())
	return found == field
}
