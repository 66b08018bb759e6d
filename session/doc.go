// Package session is a Cassandra client that keeps serving while nodes,
// datacenters or the network fail. It runs on gocql, and makes every decision that
// gocql would: where a call goes, whether it is sent again, and when a
// connection is dead.
//
// # Connecting
//
// [Open] takes a [Config], of which only Hosts is required, or one from
// [ParseURL]. Open one [Session] per process and share it. It reconnects by
// itself after an outage of any length, so it never needs replacing.
//
// # Reading
//
// [Session.Query] makes an immutable [Query]. Read it with [Query.Scan] or
// [Query.Rows], or into your own types with [One], [All], [Each] and [Page].
//
// # Writing
//
// [Query.Exec] runs a write, a schema change or a [Session.Batch]. [Query.CAS]
// and [CASRow] run a conditional write. Bind [Unset] to leave a column alone.
//
// # When a call fails
//
// One deadline covers all the attempts of a call. A write is sent again only
// when it is idempotent or is known not to have been applied. Otherwise it fails
// with [ErrOutcomeUnknown]. Test errors with [errors.Is]: one error can match
// several of this package's values, and [errors.As] reaches gocql's own.
package session
