package upstream

import (
	"bytes"
	"go/ast"
	"go/build/constraint"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// suite is gocql's integration tests, turned into a package that imports gocql from outside.
type suite struct {
	files    map[string][]byte // by name; each line keeps its number
	all      []string
	selected []string
}

// loadSuite keeps the tests that compile with the exported API alone, except those in leftOut.
func loadSuite(t *testing.T, leftOut ...string) *suite {
	t.Helper()
	s := &suite{files: readTests(t)}
	fset := token.NewFileSet()
	config := types.Config{Importer: importer.ForCompiler(fset, "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(goCommand(t, "list", "-export", "-f", "{{.Export}}", path))
	})}
	files := s.parse(t, fset)
	s.all = testsIn(files)

	// Each round removes what does not compile, and so breaks whatever used that.
	for {
		var faults []types.Error
		config.Error = func(err error) { faults = append(faults, err.(types.Error)) } //nolint:errorlint // as go/types documents
		_, _ = config.Check("upstream", fset, files, nil)
		if len(faults) == 0 {
			break
		}
		if !s.removeFaulty(t, fset, files, faults) {
			t.Fatal("gocql's tests do not compile:", faults)
		}
		files = s.parse(t, fset)
	}
	s.selected = slices.DeleteFunc(testsIn(files), func(name string) bool { return slices.Contains(leftOut, name) })
	return s
}

// readTests takes the files from the module cache, and points their set-up at testdata/helpers.go.
func readTests(t *testing.T) map[string][]byte {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(goCommand(t, "list", "-f", "{{.Dir}}", gocqlPath), "*_test.go"))
	must(t, err)
	buildLine := regexp.MustCompile(`(?m)^//go:build .*$`)
	files := map[string][]byte{}
	for _, path := range paths {
		source, err := os.ReadFile(path)
		must(t, err)
		if !isIntegration(string(buildLine.Find(source))) && filepath.Base(path) != "common_test.go" {
			continue
		}
		for _, edit := range [][2]string{
			{buildLine.String(), "//go:build go1.21"}, // they were written for the old loop variables
			{`(?m)^// \+build .*$`, ""},
			{`(?m)^package gocql$`, `package gocql; import . "` + gocqlPath + `"`},
			{`(\w+)\.control\.awaitSchemaAgreement\(\)`, "awaitSchemaAgreement($1)"},
			{`(\w+)\.cfg\.ProtoVersion`, "protoVersionOf($1)"},
			{`\w+\.cfg\.Keyspace`, `"gocql_test"`},
			{`\w+\.useSystemSchema`, "true"},
			{`NativeType\{typ: (\w+)\}`, `NewNativeType(0, $1, "")`},
			{`DATEOF\(`, "toTimestamp("}, // Cassandra 5.0 has only the newer name
			{`"127\.0\.0\.1:1"`, "*flagRefusing"},
		} {
			source = regexp.MustCompile(edit[0]).ReplaceAll(source, []byte(edit[1]))
		}
		files[filepath.Base(path)] = source
	}
	files["helpers_test.go"], err = os.ReadFile("testdata/helpers.go")
	must(t, err)
	return files
}

func isIntegration(buildLine string) bool {
	expr, err := constraint.Parse(buildLine)
	return err == nil && expr.Eval(func(tag string) bool { return tag == "cassandra" || tag == "integration" })
}

func (s *suite) parse(t *testing.T, fset *token.FileSet) (files []*ast.File) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		file, err := parser.ParseFile(fset, name, s.files[name], 0)
		must(t, err)
		files = append(files, file)
	}
	return files
}

func testsIn(files []*ast.File) (names []string) {
	for _, file := range files {
		for _, decl := range file.Decls {
			if f, ok := decl.(*ast.FuncDecl); ok && f.Recv == nil && strings.HasPrefix(f.Name.Name, "Test") {
				names = append(names, f.Name.Name)
			}
		}
	}
	return names
}

// removeFaulty blanks each declaration that has a fault, and reports whether there was any.
func (s *suite) removeFaulty(t *testing.T, fset *token.FileSet, files []*ast.File, faults []types.Error) (removed bool) {
	t.Helper()
	for _, file := range files {
		for _, node := range removable(file) {
			i := slices.IndexFunc(faults, func(e types.Error) bool { return node.Pos() <= e.Pos && e.Pos < node.End() })
			if i < 0 {
				continue
			}
			if f, ok := node.(*ast.FuncDecl); ok {
				t.Logf("without %s: %s", f.Name, faults[i].Msg)
			}
			from, to := fset.Position(node.Pos()), fset.Position(node.End())
			text := s.files[from.Filename][from.Offset:to.Offset]
			for i := range text {
				if text[i] != '\n' {
					text[i] = ' '
				}
			}
			removed = true
		}
	}
	return removed
}

// removable takes grouped imports one by one, since they become unused one by one.
func removable(file *ast.File) (nodes []ast.Node) {
	for _, decl := range file.Decls {
		if group, ok := decl.(*ast.GenDecl); ok && group.Tok == token.IMPORT && group.Lparen.IsValid() {
			for _, spec := range group.Specs {
				nodes = append(nodes, spec)
			}
		} else {
			nodes = append(nodes, decl)
		}
	}
	return nodes
}

// build compiles the suite with driver in gocql's place, and returns the program.
func (s *suite) build(t *testing.T, driver string) string {
	t.Helper()
	dir := t.TempDir()
	program := filepath.Join(dir, "suite.test")
	args := []string{"test", "-c", "-vet=off", "-o", program}
	for name, source := range s.files {
		path := filepath.Join(dir, name)
		must(t, os.WriteFile(path, bytes.Replace(source, []byte(`. "`+gocqlPath+`"`), []byte(`. "`+driver+`"`), 1), 0o600))
		args = append(args, path)
	}
	goCommand(t, args...)
	return program
}
