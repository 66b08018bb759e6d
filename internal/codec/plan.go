package codec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/gocql/gocql"
)

// maxPlans bounds the lists of columns remembered for one struct type.
const maxPlans = 32

// plan pairs a list of column names, or a user-defined type's field names, with
// the fields of a struct. It never changes once built.
type plan struct {
	names   []string
	fields  []*field // one per name; nil where none matches
	spare   []*field // those that match no name
	matched int
	err     error
}

// planFor returns the plan for n names, of which name yields each.
func (l *layout) planFor(n int, name func(int) string) *plan {
	var known []*plan
	if p := l.plans.Load(); p != nil {
		known = *p
	}
	for _, p := range known {
		if p.isFor(n, name) {
			return p
		}
	}
	p := &plan{names: make([]string, n), fields: make([]*field, n)}
	for i := range n {
		p.names[i] = name(i)
	}
	p.err = l.fill(p)
	next := append([]*plan{p}, known[:min(len(known), maxPlans-1)]...)
	l.plans.Store(&next)
	return p
}

func (p *plan) isFor(n int, name func(int) string) bool {
	if len(p.names) != n {
		return false
	}
	for i, own := range p.names {
		if own != name(i) {
			return false
		}
	}
	return true
}

func (l *layout) fill(p *plan) error {
	fields, err := l.assign(p.names)
	if err != nil {
		return err
	}
	for i, f := range fields {
		if p.fields[i] = f; f != nil {
			p.matched++
		}
	}
	for _, f := range l.fields {
		named := slices.ContainsFunc(p.names, func(name string) bool { return f.affinity(name) != unrelated })
		if !named && !slices.ContainsFunc(p.fields, func(used *field) bool { return used != nil && used.overlaps(f) }) {
			p.spare = append(p.spare, f)
		}
	}
	return nil
}

func (c *Cache) udtPlan(info gocql.UDTTypeInfo, t reflect.Type) (*plan, error) {
	if t.Kind() != reflect.Struct {
		return nil, mismatch(info, t)
	}
	p := c.layout(t).planFor(len(info.Elements), func(i int) string { return info.Elements[i].Name })
	if p.err == nil && p.matched == 0 {
		return nil, fmt.Errorf("no exported field of %s matches a field of %s (%s); name or tag them alike", t, info.Name, strings.Join(p.names, ", "))
	}
	return p, p.err
}
