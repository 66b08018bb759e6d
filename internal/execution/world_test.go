package execution

import (
	"errors"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
)

var (
	errConnect     = errors.New("cannot connect")
	errUnknownDC   = errors.New("no such datacenter")
	errDown        = errors.New("the datacenter is down")
	errNoQuorum    = errors.New("the datacenter has no quorum")
	errNeedsRepair = errors.New("the datacenter needs repair")
)

func hostsOf(dc string) []string {
	return map[string][]string{"east": {"a", "b", "c"}, "west": {"x", "y", "z"}, "": {"a"}}[dc]
}

// world is an Env of plain values.
type world struct {
	route       Route
	ranks       map[string]detect.Rank
	reconnected map[string]time.Time
	hedgeDelay  time.Duration
	budget      int

	idempotent, transferring, queued, saturated, overloaded, closing, permitTaken, hedgePermitTaken bool

	hugeReplyFrom string
}

func newWorld() *world {
	return &world{
		route: Route{DC: "east"}, ranks: map[string]detect.Rank{}, reconnected: map[string]time.Time{},
		hedgeDelay: 10 * time.Millisecond, budget: 20,
	}
}

func (w *world) Route() Route                                   { return w.route }
func (w *world) Rank(host string) detect.Rank                   { return w.ranks[host] }
func (w *world) ConnectedAt(host string) time.Time              { return w.reconnected[host] }
func (w *world) KeepingUp(string, time.Time, time.Time) bool    { return !w.queued }
func (w *world) Transferring(string, time.Time, time.Time) bool { return w.transferring }
func (w *world) HugeReplySince(host string, _ time.Time) bool   { return host == w.hugeReplyFrom }
func (w *world) TakeHedgePermit(string, string, time.Time) bool { return !w.hedgePermitTaken }
func (w *world) Idempotent() bool                               { return w.idempotent }
func (w *world) HedgeDelay() time.Duration                      { return w.hedgeDelay }
func (w *world) Backoff() time.Duration                         { return 30 * time.Millisecond }
func (w *world) Overloaded(time.Time) bool                      { return w.overloaded }
func (w *world) Saturated() bool                                { return w.saturated }
func (w *world) Closing() bool                                  { return w.closing }
func (w *world) ReturnRetryToken()                              { w.budget++ }
func (w *world) TakeHalfOpenPermit() bool                       { return !w.permitTaken }

func (w *world) TakeRetryToken() bool {
	if w.budget == 0 {
		return false
	}
	w.budget--
	return true
}

// Choose takes the best rank, and of equals the first in the alphabet.
func (w *world) Choose(avoid []string) (best string, rank detect.Rank) {
	rank = detect.Unreachable
	for _, host := range hostsOf(w.route.DC) {
		if w.ranks[host] < rank && !slices.Contains(avoid, host) {
			best, rank = host, w.ranks[host]
		}
	}
	return best, rank
}

func (w *world) NewestConnection() (newest time.Time, anyUsable bool) {
	for _, host := range hostsOf(w.route.DC) {
		if w.ranks[host] < detect.Silent {
			newest, anyUsable = later(newest, w.reconnected[host]), true
		}
	}
	return newest, anyUsable
}
