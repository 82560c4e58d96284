package repo

import (
	"flag"
	"fmt"
	"go/token"
	"go/types"
	"os"
	"slices"
	"strings"
	"testing"
)

const apiFile = "testdata/api.txt"

var update = flag.Bool("update", false, "add what is new in the API to "+apiFile)

// A line of the listing that no longer holds is a program that no longer builds.
func TestTheAPIOnlyGrows(t *testing.T) {
	current := describeAPI(t)
	listing, err := os.ReadFile(apiFile)
	if err != nil {
		t.Fatal(err)
	}
	promised := strings.FieldsFunc(string(listing), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range promised {
		if _, ok := slices.BinarySearch(current, line); !ok {
			t.Errorf("removed or changed: %s", line)
		}
	}
	if *update && !t.Failed() {
		if err := os.WriteFile(apiFile, []byte(strings.Join(current, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if added := len(current) - len(promised); added > 0 {
		t.Errorf("the API has %d new lines: run go test ./internal/testing/repo -update, and commit %s", added, apiFile)
	}
}

func TestNoLibrarysTypesAreInTheAPI(t *testing.T) {
	for _, line := range describeAPI(t) {
		for _, library := range []string{"go-json-experiment", "retryablehttp", "go-jose"} {
			if strings.Contains(line, library) {
				t.Error(line)
			}
		}
	}
}

// describeAPI returns a sorted line for each thing that a program can rely on.
func describeAPI(t *testing.T) []string {
	var lines []string
	imports := newImporter(t, token.NewFileSet())
	for _, p := range packages(t) {
		if !p.public() {
			continue
		}
		pkg, err := imports.Import(p.ImportPath)
		if err != nil {
			t.Fatal(err)
		}
		d := &description{pkg: pkg}
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				d.object(object)
			}
		}
		lines = append(lines, d.lines...)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

type description struct {
	pkg   *types.Package
	lines []string
}

func (d *description) add(format string, args ...any) {
	d.lines = append(d.lines, strings.TrimPrefix(d.pkg.Path(), module)+": "+strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (d *description) object(object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		d.add("const %s %s = %s", object.Name(), d.spell(object.Type()), object.Val().ExactString())
	case *types.Var:
		d.add("var %s %s", object.Name(), d.spell(object.Type()))
	case *types.Func:
		d.add("func %s%s", object.Name(), d.signature(object.Signature()))
	case *types.TypeName:
		if object.IsAlias() {
			d.add("type %s = %s", object.Name(), d.spell(types.Unalias(object.Type())))
		}
		d.named(object.Name(), object.Type())
	}
}

func (d *description) named(name string, t types.Type) {
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		d.add("type %s struct", name)
		for i := range underlying.NumFields() {
			if field := underlying.Field(i); field.Exported() {
				d.add("field %s.%s %s %s", name, field.Name(), d.spell(field.Type()), underlying.Tag(i))
			}
		}
	case *types.Interface:
		// One line for all methods: a new one breaks those who implement it.
		var methods []string
		for method := range underlying.Methods() {
			if !method.Exported() {
				methods = []string{"sealed"}
				break
			}
			methods = append(methods, method.Name())
		}
		d.add("type %s interface{%s}", name, strings.Join(methods, ", "))
	default:
		d.add("type %s %s", name, d.spell(underlying))
	}
	ofValue := types.NewMethodSet(t)
	for _, set := range []*types.MethodSet{ofValue, types.NewMethodSet(types.NewPointer(t))} {
		for selection := range set.Methods() {
			method, receiver := selection.Obj().(*types.Func), name
			if ofValue.Lookup(method.Pkg(), method.Name()) == nil {
				receiver = "(*" + name + ")"
			}
			if method.Exported() {
				d.add("method %s.%s%s", receiver, method.Name(), d.signature(method.Signature()))
			}
		}
	}
}

// spell leaves out parameters' names, which no caller depends on.
func (d *description) spell(t types.Type) string {
	if signature, ok := t.(*types.Signature); ok {
		return "func" + d.signature(signature)
	}
	return types.TypeString(t, func(other *types.Package) string {
		if other == d.pkg {
			return ""
		}
		return strings.TrimPrefix(other.Path(), module)
	})
}

func (d *description) signature(s *types.Signature) string {
	var typeParams, params, results []string
	for p := range s.TypeParams().TypeParams() {
		typeParams = append(typeParams, p.Obj().Name()+" "+d.spell(p.Constraint()))
	}
	for v := range s.Params().Variables() {
		params = append(params, d.spell(v.Type()))
	}
	if s.Variadic() {
		params[len(params)-1] = "..." + strings.TrimPrefix(params[len(params)-1], "[]")
	}
	for v := range s.Results().Variables() {
		results = append(results, d.spell(v.Type()))
	}
	text := "(" + strings.Join(params, ", ") + ")"
	if len(typeParams) > 0 {
		text = "[" + strings.Join(typeParams, ", ") + "]" + text
	}
	if len(results) > 0 {
		text += " (" + strings.Join(results, ", ") + ")"
	}
	return text
}
