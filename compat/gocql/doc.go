// Package gocql is the API of github.com/gocql/gocql v1.7.0 on a session that looks after
// itself. Change the import path, and nothing else:
//
//	import "github.com/cqlguard/cqlguard/compat/gocql"
//
// The program then stores and reads the same bytes, and gets the same defaults and errors. It
// also avoids silent nodes, repeats only what is safe to repeat, and sheds load that the
// cluster cannot serve. Value types such as [UUID] are aliases of gocql's own.
//
// Three methods are new. [Session.Guarded] returns the session underneath, and
// [Query.OutcomeUnknown] and [Batch.OutcomeUnknown] tell whether a write that failed may have
// been applied. docs/from-gocql.md lists every difference.
package gocql
