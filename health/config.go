package health

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
)

// tick is how often the verdict is evaluated. The monitor counts ticks, not elapsed time,
// so a GC or VM pause of this process counts as one tick.
const tick = 250 * time.Millisecond

const maxSetting = 24 * time.Hour

func ticks(d time.Duration) int { return int((d + tick - 1) / tick) }

// Config adjusts a [Monitor]. Every zero value is a safe default.
type Config struct {
	// Group is a directory on a local disk that is shared by the processes behind
	// one port, and by no others. It is created if need be. Empty means that this
	// process stands alone. It needs flock(2), so Windows has no groups.
	Group string

	// Fall is how long the whole ring must stay without a quorum, once the session has
	// noticed, before the process is unhealthy. The default is 2 s.
	Fall time.Duration
	// Rise is how long the process must be free of failures before it is ready again. It
	// doubles with each relapse, up to 8 times as long. The default is 5 s.
	Rise time.Duration
	// FailureShare is the share of calls, above 0 and up to 1, that must keep
	// failing to make the process unhealthy. Failures that are confined to some statements,
	// tables, partitions or token ranges only degrade it. The same share of shed calls makes
	// it unhealthy only while a sibling serves as many calls and sheds none. The default is 0.25.
	FailureShare float64
	// Grace is how long this process may be starting or draining before its group
	// counts it as unhealthy. The default is 10 s.
	Grace time.Duration
	// RestartAfter is how long this process may stay unhealthy while a sibling is healthy,
	// before liveness fails. The default is 30 s.
	RestartAfter time.Duration

	// StayInRotation reports Degraded in place of Unhealthy when no process of the group
	// is healthy, since the cluster is then the likely cause. Use it if the server has
	// work that needs no database, or the balancer has no better place for the traffic. A
	// server that has lost its own route to the cluster also stays in rotation.
	StayInRotation bool

	// OnChange is called with the first verdict and with each new one, in order, on the
	// monitor's goroutine. It must not block, or call [Monitor.Close].
	OnChange func(Verdict)
	// Logger records each change of verdict. Nil disables logging.
	Logger *zap.Logger
}

// withDefaults checks c and returns it with the defaults filled in.
func (c Config) withDefaults() (Config, error) {
	var errs []error
	duration := func(name string, d *time.Duration, fallback time.Duration) {
		if *d != 0 && (*d < tick || *d > maxSetting) {
			errs = append(errs, fmt.Errorf("%s is %v: use %v to %v, or 0 for the default of %v", "Config."+name, *d, tick, maxSetting, fallback))
		}
		*d = cmp.Or(*d, fallback)
	}
	duration("Fall", &c.Fall, 2*time.Second)
	duration("Rise", &c.Rise, 5*time.Second)
	duration("Grace", &c.Grace, 10*time.Second)
	duration("RestartAfter", &c.RestartAfter, 30*time.Second)
	if share := c.FailureShare; !(share >= 0 && share <= 1) { // in this form so that NaN fails too
		errs = append(errs, fmt.Errorf("Config.FailureShare is %v: use a share of calls up to 1, or 0 for the default", share))
	}
	c.FailureShare = cmp.Or(c.FailureShare, 0.25)
	c.Logger = cmp.Or(c.Logger, zap.NewNop()).Named("cqlguard")
	return c, errors.Join(errs...)
}
