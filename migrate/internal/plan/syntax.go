package plan

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"sort"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// lineEnd takes in the blanks before it, since YAML refuses a tab on an empty line.
var lineEnd = regexp.MustCompile(`[ \t]*(\r\n?|\n|\z)`)

// toUTF8 follows a byte order mark, ends every line with LF, and makes plain the no-break spaces of text from a web page.
func toUTF8(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	text = bytes.ReplaceAll(text, []byte("\u00a0"), []byte(" "))
	return lineEnd.ReplaceAllLiteral(text, []byte("\n")), err
}

// documents returns the top nodes of the first two YAML documents that are not empty.
func documents(text []byte) (tops []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); len(tops) < 2; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if len(document.Content) > 0 && !absent(document.Content[0]) {
			tops = append(tops, document.Content[0])
		}
	}
	return tops, nil
}

var yamlPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// syntaxMistake finds the first line with which text fails as it does. The library gives no line for some
// mistakes, and for others that on which their mapping began.
func syntaxMistake(text []byte, err error) word {
	problem := yamlPrefix.ReplaceAllString(err.Error(), "")
	lines := bytes.SplitAfter(text, []byte("\n"))
	i := sort.Search(len(lines)-1, func(i int) bool {
		_, cutErr := documents(bytes.Join(lines[:i+1], nil))
		return cutErr != nil && cutErr.Error() == err.Error()
	})
	switch line := lines[i]; {
	case !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0:
		problem = "this is not UTF-8: save the file as that"
	case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")):
		problem = "YAML does not allow a tab here: indent with spaces"
	case bytes.HasPrefix(line, []byte("```")):
		problem = "this is Markdown: remove the lines of backticks"
	default:
		problem = "this is not YAML (" + problem + "): check the indentation, colons, brackets and quotes, here and on the line before"
	}
	return word{problem, i + 1}
}
