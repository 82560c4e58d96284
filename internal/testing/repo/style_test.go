package repo

import (
	"go/ast"
	"go/parser"
	"go/token"
	"testing"
)

// An initialiser may declare names, or take the result of a call that the condition checks.
func TestStyle_NoChangeOfStateInAnInitialiser(t *testing.T) {
	fset := token.NewFileSet()
	for name, text := range files(t, ".go") {
		file, err := parser.ParseFile(fset, name, text, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(file, func(n ast.Node) bool {
			if s, ok := n.(*ast.IfStmt); ok && s.Init != nil && !isChecked(s.Init, s.Cond) {
				t.Errorf("%s: put the initialiser on a line of its own", fset.Position(s.Pos()))
			}
			return !ast.IsGenerated(file)
		})
	}
}

func isChecked(init ast.Stmt, condition ast.Expr) bool {
	assignment, ok := init.(*ast.AssignStmt)
	if !ok || assignment.Tok == token.DEFINE {
		return ok
	}
	last, ok := assignment.Lhs[len(assignment.Lhs)-1].(*ast.Ident)
	for n := range ast.Preorder(condition) {
		if name, isName := n.(*ast.Ident); ok && isName && name.Name == last.Name {
			return true
		}
	}
	return false
}
