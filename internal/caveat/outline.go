package caveat

import (
	"strconv"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

// An outline is a caveat with its strings and ints taken out, and numbered from 1 in their place:
// args.n < 50 && node == "a" becomes args.n < 1 && node == "2". Parsing and type-checking are nine
// tenths of compiling, and read no literal's value, so caveats with one outline can share them.
type outline struct {
	text   string
	values []ref.Val
}

// outlineOf gives up on whatever would take a real lexer to read: escapes, and numbers that have
// letters. Its misreadings, as of 1.5, b"x" or a comment, leave a value that fill finds no place for.
func outlineOf(text string) (o outline, ok bool) {
	var b strings.Builder
	b.Grow(len(text))
	number := func(v ref.Val) string {
		o.values = append(o.values, v)
		return strconv.Itoa(len(o.values))
	}
	for rest := text; rest != ""; {
		token := rest[:max(1, wordLen(rest))]
		switch c := token[0]; {
		case c == '"' || c == '\'':
			content, after, closed := strings.Cut(rest[1:], token)
			if !closed || strings.ContainsAny(content, "\\\r\n") {
				return o, false
			}
			b.WriteString(token + number(types.String(content)) + token)
			rest = after
			continue
		case '0' <= c && c <= '9':
			n, err := strconv.ParseInt(token, 10, 64)
			if err != nil {
				return o, false
			}
			b.WriteString(number(types.Int(n)))
		default:
			b.WriteString(token)
		}
		rest = rest[len(token):]
	}
	o.text = b.String()
	return o, len(o.values) > 0
}

func wordLen(s string) int {
	for i := range len(s) {
		if c := s[i]; c != '_' && (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z') {
			return i
		}
	}
	return len(s)
}

// fill returns a copy of the outline's tree with the values back in it, if each has its place.
func (o outline) fill(numbered *ast.AST) (*ast.AST, bool) {
	factory := ast.NewExprFactory()
	root, filled := factory.CopyExpr(numbered.Expr()), 0
	ast.PostOrderVisit(root, ast.NewExprVisitor(func(e ast.Expr) {
		if value := o.valueOf(e.AsLiteral()); value != nil {
			e.SetKindCase(factory.NewLiteral(e.ID(), value))
			filled++
		}
	}))
	return ast.NewCheckedAST(ast.NewAST(root, numbered.SourceInfo()), numbered.TypeMap(), numbered.ReferenceMap()), filled == len(o.values)
}

// valueOf returns what a literal of the outline stands for, or nil.
func (o outline) valueOf(literal ref.Val) ref.Val {
	var n int
	switch literal := literal.(type) {
	case types.String:
		n, _ = strconv.Atoi(string(literal))
	case types.Int:
		n = int(literal)
	}
	if n == 0 || max(n, -n) > len(o.values) {
		return nil
	}
	value := o.values[max(n, -n)-1]
	if magnitude, isInt := value.(types.Int); isInt && n < 0 { // the parser makes the sign part of the literal
		return -magnitude
	}
	return value
}
