package execution

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/internal/admission"
	"github.com/cqlguard/cqlguard/internal/cluster"
	"github.com/cqlguard/cqlguard/internal/detect"
)

// Executor is what the calls of one session share. It is safe for concurrent use.
type Executor struct {
	Cluster *cluster.Manager
	Gate    *admission.Gate
	Budget  *detect.Budget
	Opened  time.Time

	Closing atomic.Bool     // Close has been called
	Closed  context.Context // ends when Close stops waiting for calls

	Calls, Retries, Hedges atomic.Uint64

	halfOpenTaken atomic.Bool
}
