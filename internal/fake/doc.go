// Package fake is a Cassandra cluster that exists only on the wire. It speaks
// version 4 of the native protocol to a real driver, answers the statements
// that a test has scripted, and fails on demand. It stores no data and
// evaluates no CQL beyond the simple reads of system tables that drivers make.
//
// By default the nodes sit on an in-memory network, reached through
// [Cluster.DialContext], which works inside a testing/synctest bubble. With
// [Config.TCP] they listen on loopback addresses instead.
//
// By default bytes, work and logins cost nothing, and a node answers alone. To
// give them a cost, dial through a [Client] on a [Link], and set [Config.Capacity],
// [Config.Logins] and [Config.Quorums]. [Cluster.Inject] confines a fault to a
// statement, a table, a partition or a range of tokens.
//
// Script statements with [Cluster.Script], declare a schema with
// [Cluster.SetKeyspace] and [Cluster.SetTable], and stage faults through the
// methods of [Node]. All methods are safe for concurrent use, also from a
// handler, except that a handler must not call [Cluster.Close].
package fake
