package health

// State is how well a process, or its group, can serve.
type State string

// The states. Healthy and Degraded are ready for traffic.
const (
	Starting  State = "starting"  // it has yet to reach a quorum
	Healthy   State = "healthy"   // nothing is wrong
	Degraded  State = "degraded"  // it serves, but something needs attention
	Unhealthy State = "unhealthy" // users would get errors
	Draining  State = "draining"  // it is shutting down
)

// Verdict is what a [Monitor] answers.
type Verdict struct {
	State  State
	Reason string // empty when Healthy; it names no host, datacenter or statement
}

// Ready reports whether the balancer should send traffic.
func (v Verdict) Ready() bool { return v.State == Healthy || v.State == Degraded }

// String gives the state, and the reason if there is one.
func (v Verdict) String() string {
	if v.Reason == "" {
		return string(v.State)
	}
	return string(v.State) + ": " + v.Reason
}

// Reasons are shown to anyone who can reach the port, so they are fixed texts.
const (
	reasonStarting     = "the database has not been reached yet"
	reasonDraining     = "it is shutting down"
	reasonClosed       = "its database session is closed"
	reasonNoQuorum     = "the database cannot be reached at quorum"
	reasonFailing      = "a large share of database calls fail"
	reasonShedding     = "the database is overloaded, so some calls are shed"
	reasonShedsAlone   = "it sheds database calls while a sibling serves all of its own"
	reasonProbe        = "the quorum probe fails"
	reasonOneStatement = "one statement's calls fail"
	reasonSomeCalls    = "some database calls fail"
	reasonFailedOver   = "it has failed over to another datacenter"
	reasonHost         = "a database node is out"
	reasonStandby      = "a failover datacenter cannot be used"
	reasonFrozen       = "it has stopped reporting"
	reasonGroup        = "its group's directory cannot be used"
	reasonIsolated     = "it stays sick while its siblings are well"

	siblingPrefix = "a sibling process: "
)
