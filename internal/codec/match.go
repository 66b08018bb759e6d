package codec

import (
	"fmt"
	"slices"
	"strings"
)

// affinity says how well a field matches a name; more is better.
type affinity int

const (
	unrelated          affinity = iota
	byLooseName                 // but for underscores
	byNameIgnoringCase          // as close as an exported field can come to a name that is not quoted
	byName
	byTagIgnoringCase // CQL lowers the case of names that are not quoted
	byTag
)

func (f *field) goName() string { return f.path[strings.LastIndexByte(f.path, '.')+1:] }

func (f *field) affinity(name string) affinity {
	switch {
	case f.tag != "" && f.tag == name:
		return byTag
	case f.tag != "" && strings.EqualFold(f.tag, name):
		return byTagIgnoringCase
	case f.tag != "" || f.folded != fold(name):
		return unrelated
	case f.goName() == name:
		return byName
	case strings.EqualFold(f.goName(), name):
		return byNameIgnoringCase
	default:
		return byLooseName
	}
}

// assign gives each name its field, or nil. A field that two names want goes to the
// closer one, and the other name then looks among the remaining fields.
func (l *layout) assign(names []string) ([]*field, error) {
	holders := make(map[*field]string)
	// This ends, because a field only ever passes to a closer name.
	for changed := true; changed; {
		changed = false
		for _, name := range names {
			f, _ := l.match(name, holders) // another name may yet settle an ambiguity
			if holder, held := holders[f]; f != nil && (!held || f.affinity(name) > f.affinity(holder)) {
				holders[f], changed = name, true
			}
		}
	}
	fields := make([]*field, len(names))
	for i, name := range names {
		f, err := l.match(name, holders)
		if err != nil {
			return nil, err
		}
		if fields[i] = f; f != nil && holders[f] != name {
			return nil, fmt.Errorf("both %s and %s match field %s of %s; give each a field with a `cql` tag", holders[f], name, f.path, l.typ)
		}
	}
	return fields, nil
}

// match returns the field for name, or nil, leaving out those that a closer name holds.
// An exact match beats a loose one. After that the shallowest wins, and then the closest.
func (l *layout) match(name string, holders map[*field]string) (*field, error) {
	var candidates []*field
	for _, f := range l.fields {
		holder, held := holders[f]
		if a := f.affinity(name); a != unrelated && (!held || a >= f.affinity(holder)) {
			candidates = append(candidates, f)
		}
	}
	var best, rival *field
	for _, f := range candidates {
		a := f.affinity(name)
		switch {
		case slices.ContainsFunc(candidates, func(other *field) bool { return f.yieldsTo(other, name) }):
		case best == nil, len(f.index) < len(best.index), len(f.index) == len(best.index) && a > best.affinity(name):
			best, rival = f, nil
		case len(f.index) == len(best.index) && a == best.affinity(name):
			rival = f
		}
	}
	if rival != nil {
		return nil, fmt.Errorf("%s is ambiguous: it matches fields %s and %s of %s; tag one with another name or `cql:\"-\"`", name, best.path, rival.path, l.typ)
	}
	return best, nil
}

// yieldsTo reports whether f matches name only loosely, and other exactly.
func (f *field) yieldsTo(other *field, name string) bool {
	if f.goName() == other.goName() && len(f.index) < len(other.index) {
		return false // f hides other in Go, so the program reads f
	}
	own, others := f.affinity(name), other.affinity(name)
	return own == byLooseName && others > own || own == byTagIgnoringCase && others == byTag
}
