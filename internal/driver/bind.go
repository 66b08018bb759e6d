package driver

import (
	"fmt"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/codec"
)

// This file marshals a request's values, once for all its attempts.

// Freeze keeps attempts from marshalling, for the caller's own code is about to run
// beside them. One that meets other types than the values were marshalled for fails unsent.
func (r *Request) Freeze() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.frozen = true
}

// Thaw undoes Freeze, and reports whether an attempt failed because of it.
func (r *Request) Thaw() (refused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	refused, r.frozen, r.refused = r.refused, false, false
	return refused
}

// bind returns the values of entry i, marshalled for the types in info.
//
// The caller's Marshalers need not be safe for concurrent use, so one attempt
// marshals at a time. Another that needs to waits for it, or until abort is closed.
func (r *Request) bind(i int, info *gocql.QueryInfo, abort <-chan struct{}) ([]any, error) {
	e := &r.entries[i]
	for {
		r.mu.Lock()
		switch {
		case e.boundTo != nil && e.boundTo.matches(info):
			bound := e.values.Bound()
			r.mu.Unlock()
			return bound, nil
		case r.frozen:
			r.refused = true
			r.mu.Unlock()
			return nil, errFrozen
		case r.encoding == nil:
			r.encoding = e
			r.mu.Unlock()
			return r.encode(i, info)
		case r.encoded == nil:
			r.encoded = make(chan struct{})
		}
		encoded := r.encoded
		r.mu.Unlock()

		select {
		case <-encoded:
		case <-abort:
			return nil, errBindAborted
		}
	}
}

// encode marshals entry i, for the attempt that has set r.encoding, and clears that.
func (r *Request) encode(i int, info *gocql.QueryInfo) ([]any, error) {
	e := &r.entries[i]
	values := e.values
	if e.boundTo != nil {
		values = new(codec.Values) // another attempt may be reading the old ones
		r.configure(values, i)
	}
	var boundTo *preparedMetadata
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		e.values, e.boundTo = values, boundTo
		if r.encoded != nil {
			close(r.encoded)
		}
		r.encoding, r.encoded = nil, nil
	}()

	metadata := e.statement.updateMetadata(info)
	args, err := e.valuesFor(info)
	if err == nil {
		err = values.Encode(metadata.params, args)
	}
	if err != nil {
		if r.Batch != 0 {
			err = fmt.Errorf("statement %d of the batch: %w", i+1, err)
		}
		return nil, err
	}
	boundTo = metadata
	return values.Bound(), nil
}

func (e *entry) argsFor(params []gocql.ColumnInfo) []any {
	if e.byName && len(params) < len(e.args) {
		return e.statement.OncePerName(e.args)
	}
	return e.args
}

func (e *entry) valuesFor(info *gocql.QueryInfo) ([]any, error) {
	if e.binder == nil {
		return e.argsFor(info.Args), nil
	}
	args, err := e.binder(info)
	if err != nil {
		return nil, &codec.GocqlError{Err: err}
	}
	return args, nil
}
