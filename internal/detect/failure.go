package detect

// Failure is why an attempt did not succeed.
type Failure uint8

// The zero Failure is success.
const (
	None           Failure = iota
	Unconnected            // no connection, or no room on it
	ConnectionLost         // the connection broke
	Canceled               // we stopped waiting
	NotServing             // the node is starting or stopping, and did not read the request
	Unavailable            // the coordinator knows of too few live replicas
	Overloaded             // the coordinator sheds load
	TimedOut               // the replicas did not answer the coordinator
	ServerError            // the coordinator or a replica failed
	Invalid                // the statement or its values are at fault
	Tombstones             // the read met too many tombstones
	RateLimited            // ScyllaDB limits requests to this partition, which says nothing of the host
)

// NonRetryable reports whether the statement is at fault, so that no host would do better.
func (f Failure) NonRetryable() bool { return f == Invalid || f == Tombstones }

// HostFault reports whether the host answered that it could not serve.
func (f Failure) HostFault() bool { return f >= NotServing && f <= ServerError }

// NoQuorum reports whether the host answered that replicas are missing.
func (f Failure) NoQuorum() bool { return f == Unavailable || f == TimedOut }

// Outcome is what is known of one attempt.
type Outcome struct {
	Failure Failure
	Sent    bool // false proves that the statement never reached a socket
}

// Unknown reports whether a failed write may have been applied.
//
// Unavailable means that it was not only if the coordinator checks for replicas
// once, before it writes anything. That holds for a plain write to one partition
// and for a logged batch. Other batches, and schema and role statements, are checked
// part by part, and a lightweight transaction again after it was accepted.
func (o Outcome) Unknown(unavailableMeansNotApplied bool) bool {
	switch {
	case !o.Sent, o.Failure == None, o.Failure == NotServing, o.Failure.NonRetryable():
		return false
	case o.Failure == Unavailable:
		return !unavailableMeansNotApplied
	default:
		// Overloaded too: Cassandra also raises it midway through a write,
		// when too many hints are in flight. And RateLimited, for each replica decides for itself.
		return true
	}
}
