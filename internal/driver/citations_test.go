package driver

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var (
	citation     = regexp.MustCompile(`^//\t(\w+): +(.*)$`)
	upstreamLine = regexp.MustCompile(`^(\w+\.go):(\d+) ([\w.]+): (.+)$`)
)

// otherPackages has the directory of each package that a citation may name.
var otherPackages = map[string]string{"session": "../../session", "codec": "../codec", "cql": "../cql"}

func TestWorkaroundsCiteWhatExists(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/gocql/gocql").Output()
	must(t, err)
	gocqlDir, src := strings.TrimSpace(string(out)), sources{}
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, "workarounds.go", nil, parser.ParseComments)
	must(t, err)

	entries := 0
	for _, group := range file.Comments {
		kinds := map[string]bool{}
		for _, comment := range group.List {
			m := citation.FindStringSubmatch(comment.Text)
			if m == nil {
				continue
			}
			kind, cited := m[1], m[2]
			kinds[kind] = true
			var holds bool
			switch kind {
			case "gocql":
				holds = src.hasLine(t, gocqlDir, cited)
			case "code", "test":
				f, ok := src.find(t, cited)
				holds = ok && strings.HasSuffix(f.file, "_test.go") == (kind == "test")
			}
			if !holds {
				t.Errorf("%v: not found: %s: %s", fset.Position(comment.Pos()), kind, cited)
			}
		}
		if len(kinds) == 0 {
			continue
		}
		if entries++; !kinds["gocql"] || !kinds["test"] {
			t.Errorf("%v: a workaround needs a line of gocql and a test", fset.Position(group.Pos()))
		}
	}
	if entries == 0 {
		t.Error("no workaround was recognised")
	}
}

// function is where a function is declared.
type function struct {
	file        string
	first, last int
}

// sources holds the functions of each directory that has been read, by "name" or "Type.name".
type sources map[string]map[string]function

// find looks up a function of this package, or of another if the name begins with one.
func (s sources) find(t *testing.T, name string) (function, bool) {
	dir := "."
	if pkg, rest, _ := strings.Cut(name, "."); otherPackages[pkg] != "" {
		dir, name = otherPackages[pkg], rest
	}
	f, ok := s.functions(t, dir)[name]
	return f, ok
}

// hasLine reports whether the cited line is in the cited function and has the cited text.
func (s sources) hasLine(t *testing.T, dir, cited string) bool {
	m := upstreamLine.FindStringSubmatch(cited)
	if m == nil {
		return false
	}
	line, err := strconv.Atoi(m[2])
	must(t, err)
	f := s.functions(t, dir)[m[3]]
	if filepath.Base(f.file) != m[1] || line < f.first || line > f.last {
		return false
	}
	text, err := os.ReadFile(f.file)
	must(t, err)
	return strings.Contains(strings.Split(string(text), "\n")[line-1], m[4])
}

func (s sources) functions(t *testing.T, dir string) map[string]function {
	if s[dir] != nil {
		return s[dir]
	}
	s[dir] = map[string]function{}
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	must(t, err)
	fset := token.NewFileSet()
	for _, path := range paths {
		file, err := parser.ParseFile(fset, path, nil, parser.SkipObjectResolution)
		must(t, err)
		for _, decl := range file.Decls {
			if f, ok := decl.(*ast.FuncDecl); ok {
				s[dir][qualifiedName(f)] = function{path, fset.Position(f.Pos()).Line, fset.Position(f.End()).Line}
			}
		}
	}
	return s[dir]
}

func qualifiedName(f *ast.FuncDecl) string {
	if f.Recv != nil {
		for node := range ast.Preorder(f.Recv.List[0].Type) {
			if receiver, ok := node.(*ast.Ident); ok {
				return receiver.Name + "." + f.Name.Name
			}
		}
	}
	return f.Name.Name
}
