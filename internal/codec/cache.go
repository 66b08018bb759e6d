package codec

import (
	"maps"
	"reflect"
	"sync/atomic"
)

const maxLayouts = 1024

// Cache remembers how struct types match columns. The zero value is ready, and
// a nil Cache remembers nothing. It is safe for concurrent use.
type Cache struct {
	// GocqlValues leaves every value to gocql. Set it before the first use.
	GocqlValues bool

	// The map is replaced, never changed. Of two racing additions one may be
	// lost, which costs only building it again.
	layouts atomic.Pointer[map[reflect.Type]*layout]
}

func (c *Cache) layout(t reflect.Type) *layout {
	if c == nil {
		return newLayout(t)
	}
	var known map[reflect.Type]*layout
	if p := c.layouts.Load(); p != nil {
		known = *p
	}
	if l, ok := known[t]; ok {
		return l
	}
	l := newLayout(t)
	next := map[reflect.Type]*layout{t: l}
	if len(known) < maxLayouts {
		maps.Copy(next, known)
	}
	c.layouts.Store(&next)
	return l
}
