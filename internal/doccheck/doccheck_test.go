// Package doccheck keeps the manual true to the code.
package doccheck

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// files returns the text of each of the project's files with the extension, by path.
func files(t *testing.T, ext string) map[string]string {
	t.Helper()
	root, texts := os.DirFS("../.."), make(map[string]string)
	err := fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ext {
			return err
		}
		text, err := fs.ReadFile(root, name)
		texts[name] = string(text)
		return err
	})
	if err != nil || len(texts) == 0 {
		t.Fatalf("found %d %s files: %v", len(texts), ext, err)
	}
	return texts
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

// eachMatch runs check on the first group of each match in the manual.
func eachMatch(t *testing.T, pattern string, check func(page, match string)) {
	t.Helper()
	re := regexp.MustCompile(pattern)
	for page, text := range files(t, ".md") {
		for _, match := range re.FindAllStringSubmatch(text, -1) {
			check(page, match[1])
		}
	}
}

func allCode(t *testing.T) string {
	var code strings.Builder
	for _, text := range files(t, ".go") {
		code.WriteString(squeeze(text) + "\n")
	}
	return code.String()
}

// A snippet compiles because it is an excerpt of a file that does.
func TestSnippetsAreExcerptsOfCode(t *testing.T) {
	code := allCode(t)
	eachMatch(t, "(?s)```go\n(.*?)```", func(page, snippet string) {
		if !strings.Contains(code, squeeze(snippet)) {
			t.Errorf("%s: no Go file holds this snippet, so add it to an Example:\n%s", page, snippet)
		}
	})
}

func TestHAProxySettingsAreThoseTested(t *testing.T) {
	tested := files(t, ".cfg")["integration/internal/farm/haproxy.cfg"]
	eachMatch(t, "(?s)```haproxy\n(.*?)```", func(page, snippet string) {
		if !strings.Contains(tested, snippet) {
			t.Errorf("%s: no test runs these settings:\n%s", page, snippet)
		}
	})
}

func TestNamedTestsExist(t *testing.T) {
	code := allCode(t)
	eachMatch(t, "`((?:Test|Benchmark|Fuzz)[A-Z]\\w+)`", func(page, name string) {
		if !strings.Contains(code, "func "+name+"(") {
			t.Errorf("%s names %s, which does not exist", page, name)
		}
	})
}

func TestLinksLeadSomewhere(t *testing.T) {
	eachMatch(t, `\]\(([\w./-]+)(?:#[\w-]*)?\)`, func(page, target string) {
		if _, err := os.Stat(path.Join("../..", path.Dir(page), target)); err != nil {
			t.Errorf("%s: %v", page, err)
		}
	})
}

var (
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors returns those that GitHub makes of a page's headings.
func anchors(text string) (found []string) {
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
		found = append(found, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return found
}

func TestAnchorsLeadToHeadings(t *testing.T) {
	pages := files(t, ".md")
	eachMatch(t, `\]\(((?:[\w./-]+\.md)?#[^)]*)\)`, func(page, link string) {
		target, anchor, _ := strings.Cut(link, "#")
		if target = path.Join(path.Dir(page), target); strings.HasPrefix(link, "#") {
			target = page
		}
		if !slices.Contains(anchors(pages[target]), anchor) {
			t.Errorf("%s links to %s, which is no heading there", page, link)
		}
	})
}

func TestTheReadmeLeadsToEveryPage(t *testing.T) {
	pages := files(t, ".md")
	for page := range pages {
		if path.Dir(page) == "docs" && !strings.Contains(pages["README.md"], "("+page+")") {
			t.Errorf("README.md has no link to %s", page)
		}
	}
}
