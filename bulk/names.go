package bulk

import (
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
)

// parseNames reads identifiers with dots between them, as CQL does: one that is not
// in double quotes is folded to lower case. It returns nil for anything else.
func parseNames(text string) (names []string) {
	for {
		name, rest := cutName(text)
		if name == "" {
			return nil
		}
		if names = append(names, name); rest == "" {
			return names
		}
		var dotted bool
		if text, dotted = strings.CutPrefix(rest, "."); !dotted {
			return nil
		}
	}
}

func cutName(text string) (name, rest string) {
	if !strings.HasPrefix(text, `"`) {
		rest = strings.TrimLeft(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")
		return strings.ToLower(text[:len(text)-len(rest)]), rest
	}
	for i := 1; i < len(text); i++ {
		if strings.HasPrefix(text[i:], `""`) {
			i++
		} else if text[i] == '"' {
			return strings.ReplaceAll(text[1:i], `""`, `"`), text[i+1:]
		}
	}
	return "", text
}

// quote writes names as CQL that can be nothing but those names.
func quote(separator string, names ...string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = cql.Quote(name)
	}
	return strings.Join(quoted, separator)
}
