package gocql_test

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	gocqlPath  = "github.com/gocql/gocql"
	compatPath = "github.com/cqlguard/cqlguard/compat/gocql"
)

func TestTheAPIIsGocqls(t *testing.T) {
	theirPackage, ourPackage := importBoth(t)
	// A type of gocql's that shows through where we define our own would not fit a program's.
	theirs := describeAPI(theirPackage, func(*types.TypeName) bool { return true })
	ours := describeAPI(ourPackage, func(name *types.TypeName) bool {
		ours := ourPackage.Scope().Lookup(name.Name())
		return ours == nil || types.Unalias(ours.Type()) == name.Type()
	})
	if len(theirs) < 800 {
		t.Fatalf("found only %d names in gocql", len(theirs))
	}
	for _, name := range slices.Sorted(maps.Keys(theirs)) {
		if got, found := ours[name]; !found {
			t.Errorf("%s is missing: %s", name, theirs[name])
		} else if got != theirs[name] {
			t.Errorf("%s is %s, but gocql's is %s", name, got, theirs[name])
		}
		delete(ours, name)
	}
	want := []string{"(*Batch).OutcomeUnknown", "(*Query).OutcomeUnknown", "(*Session).Guarded"}
	if added := slices.Sorted(maps.Keys(ours)); !slices.Equal(added, want) {
		t.Errorf("beyond gocql's API there is %q, want %q", added, want)
	}
}

// importBoth reads the compiler's export data, which building this test has left in the cache.
func importBoth(t *testing.T) (theirs, ours *types.Package) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.ImportPath}} {{.Export}}", gocqlPath, compatPath).Output()
	if err != nil {
		t.Fatal("go list:", err)
	}
	files := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		files[path] = file
	}
	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
	if theirs, err = imports.Import(gocqlPath); err == nil {
		ours, err = imports.Import(compatPath)
	}
	if err != nil {
		t.Fatal(err)
	}
	return theirs, ours
}

// api holds a description of each name, field and method that a program can use.
type api struct {
	entries map[string]string
	// isOwn reports whether a program that writes the type's name gets that type.
	isOwn func(*types.TypeName) bool
}

func describeAPI(pkg *types.Package, isOwn func(*types.TypeName) bool) map[string]string {
	a := api{entries: map[string]string{}, isOwn: isOwn}
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			a.entries[name] = fmt.Sprintf("const %s = %s", a.spell(object.Type()), object.Val().ExactString())
		case *types.Var:
			a.entries[name] = "var " + a.spell(object.Type())
		case *types.Func:
			a.entries[name] = a.spell(object.Type())
		case *types.TypeName:
			a.addType(name, object.Type())
		}
	}
	return a.entries
}

func (a api) addType(name string, t types.Type) {
	switch t.Underlying().(type) {
	case *types.Struct:
		a.entries[name] = "struct"
	case *types.Interface:
		a.entries[name] = "interface"
	default:
		a.entries[name] = "type " + a.spell(t.Underlying())
	}
	a.addMembers(name, t)
}

func (a api) addMembers(name string, t types.Type) {
	if fields, ok := t.Underlying().(*types.Struct); ok {
		for field := range fields.Fields() {
			if field.Exported() {
				a.entries[name+"."+field.Name()] = "field " + a.spell(field.Type())
			}
		}
	}
	// A method of the value is one of the pointer too.
	for receiver, t := range map[string]types.Type{name: t, "(*" + name + ")": types.NewPointer(t)} {
		for method := range types.NewMethodSet(t).Methods() {
			if method.Obj().Exported() {
				a.entries[receiver+"."+method.Obj().Name()] = a.spell(method.Type())
			}
		}
	}
}

// spell writes a type as a program sees it: without the names of parameters, and the
// same whichever of the two packages defines it.
func (a api) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		name := t.Obj()
		if name.Pkg() == nil || name.Pkg().Path() != gocqlPath && name.Pkg().Path() != compatPath || !a.isOwn(name) {
			return t.String()
		}
		return name.Name()
	case *types.Pointer:
		return "*" + a.spell(t.Elem())
	case *types.Slice:
		return "[]" + a.spell(t.Elem())
	case *types.Map:
		return "map[" + a.spell(t.Key()) + "]" + a.spell(t.Elem())
	case *types.Signature:
		params := a.spellAll(t.Params())
		if t.Variadic() {
			params += "..."
		}
		return "func(" + params + ") (" + a.spellAll(t.Results()) + ")"
	case *types.Interface:
		if t.Empty() {
			return "any"
		}
		return t.String()
	default:
		return t.String()
	}
}

func (a api) spellAll(tuple *types.Tuple) string {
	var all []string
	for v := range tuple.Variables() {
		all = append(all, a.spell(v.Type()))
	}
	return strings.Join(all, ", ")
}
