package suite

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/shopmodel"
	"github.com/cqlguard/cqlguard/integration/internal/soak"
	"github.com/cqlguard/cqlguard/migrate"
)

// TestMoveLosesNoWrite moves a busy shop while each part is killed. The seed picks the rows, the
// transactions, and the order and the moments of the faults.
func TestMoveLosesNoWrite(t *testing.T) {
	seed, _ := chaosSettings(t)
	t.Logf("to replay: CQLGUARD_CHAOS_SEED=%d", seed)
	p := newProof(t, seed)

	p.copyUnderFaults()
	for range soak.Pick(1, 20) {
		p.followUnderFaults()
	}
	p.awaitCatchUp()
	p.note("verify, beside the writers")
	wantPhrases(t, p.run(0, "verify"), "The databases agree.")

	p.mustSucceed.Store(true)
	p.killCutover()
	p.cutOver()
	p.advance(&p.throughSwitch, 20)
	p.advance(&p.fenced, 2)
	p.stopWriters()

	rows, differences, err := shopmodel.Compare(t.Context(), p.session, p.writers)
	must(t, err)
	p.note("compared %d rows, after %d transactions through the switch and %d past it", rows, p.throughSwitch.Load(), p.direct.Load())
	if n := len(differences); n > 0 {
		t.Errorf("Cassandra has %d rows wrong:\n%s", n, strings.Join(differences[:min(n, 20)], "\n"))
	}
}

type proof struct {
	*moving
	random  *rand.Rand
	began   time.Time
	syncing *background
	lost    *cluster.Node // which stays down to the end

	writers     []*shopmodel.Writer
	slow        *shopmodel.Writer // which the test itself drives
	stopWriters func()

	throughSwitch, direct, fenced atomic.Int64 // counts of transactions
	mustSucceed                   atomic.Bool  // once MySQL is no longer being killed
}

func newProof(t *testing.T, seed uint64) *proof {
	p := &proof{moving: newSite(t).newMove(t, shopmodel.Schema), random: rand.New(rand.NewPCG(seed, 0)), began: time.Now()}
	p.plan("columns: [id]", "columns: [id, name, note]")
	p.sql(shopmodel.Receipts)
	p.db.SetMaxIdleConns(8)
	for number := range 5 {
		w, err := shopmodel.NewWriter(t.Context(), p.db, number, seed)
		must(t, err)
		p.writers = append(p.writers, w)
	}
	p.slow = p.writers[4]

	sw, err := migrate.OpenSwitch(t.Context(), p.db)
	must(t, err)
	var group sync.WaitGroup
	writing, stop := context.WithCancel(t.Context())
	p.stopWriters = func() { stop(); group.Wait() }
	t.Cleanup(p.stopWriters)
	for number, w := range p.writers[:4] {
		write, count := w.WriteDirectly, &p.direct
		if number%2 == 0 {
			write, count = func(ctx context.Context) error { return w.WriteThrough(ctx, sw, p.session) }, &p.throughSwitch
		}
		group.Go(func() {
			for ; writing.Err() == nil; time.Sleep(p.writersPause()) {
				mustSucceed := p.mustSucceed.Load()
				switch err := write(t.Context()); {
				case err == nil:
					count.Add(1)
				case count == &p.direct && isFenced(err):
					p.fenced.Add(1)
				case count == &p.throughSwitch && mustSucceed && t.Context().Err() == nil:
					t.Errorf("a write through the switch failed: %v", err)
				}
			}
		})
	}
	return p
}

// writersPause grows with the lag, so that the load stays within what the cluster takes on any machine.
func (p *proof) writersPause() time.Duration {
	var lagMicroseconds int64 // which stays 0 while MySQL is down, and before the move
	_ = p.db.QueryRowContext(p.t.Context(), "SELECT "+mysqlClock+" - applied_through FROM cqlguard_marks WHERE name = 'beat' AND applied_through > 0").Scan(&lagMicroseconds)
	return 100*time.Millisecond + min(time.Duration(lagMicroseconds)*time.Microsecond/2, time.Second)
}

func (p *proof) note(format string, args ...any) {
	p.t.Helper()
	p.t.Logf("%5.1fs "+format, append([]any{time.Since(p.began).Seconds()}, args...)...)
}

func (p *proof) pause(atMost time.Duration) {
	time.Sleep(time.Duration(p.random.Int64N(int64(atMost))))
}

// advance waits for n more transactions of one kind.
func (p *proof) advance(count *atomic.Int64, n int64) {
	p.t.Helper()
	goal := count.Load() + n
	eventually(p.t, "the writers get on", func() bool { return count.Load() >= goal })
}

func (p *proof) copyUnderFaults() {
	p.syncing = p.start("sync")
	// The tables have about 310, 550 and 1,400 rows, so the faults are spread over them.
	for i, fault := range []func(){p.killSync, p.killSync, p.killMySQL, p.killSync} {
		goal := int64(i*350 + 1 + p.random.IntN(200))
		var now moveStatus
		p.await(p.syncing, "the copy gets on", func() bool { now = p.status(); return now.copied() >= goal })
		if p.note("%s, at %d rows", now.Phase, now.copied()); i == 0 && now.Phase != "copying" {
			p.t.Fatal("the copy ended before its first fault")
		}
		fault()
		if after := p.status().copied(); after < now.copied() {
			p.t.Errorf("the copy went back from %d rows to %d", now.copied(), after)
		}
	}
	p.lost = p.Nodes()[p.random.IntN(3)]
	p.note("kill node %s", p.lost)
	p.lost.Kill()
	p.awaitCopy(p.syncing)
}

func (p *proof) followUnderFaults() {
	faults := []func(){p.killSync, p.killSync, p.killMySQL, p.loseQuorum, p.freezeSync}
	p.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	for _, fault := range faults {
		changes := p.status().Changes
		p.await(p.syncing, "sync applies changes", func() bool { return p.status().Changes > changes })
		p.pause(time.Second)
		fault()
	}
}

func (p *proof) wantSyncAlive() {
	p.t.Helper()
	if !p.syncing.Alive() {
		p.t.Fatalf("sync has ended:\n%s", p.syncing)
	}
}

func (p *proof) killSync() {
	p.note("kill sync")
	p.wantSyncAlive()
	p.syncing.Kill()
	p.pause(500 * time.Millisecond)
	p.syncing = p.start("sync")
}

func (p *proof) killMySQL() {
	// A command that cannot connect as it starts says so, and ends.
	p.await(p.syncing, "sync has connected", func() bool { return p.status().Syncing })
	p.note("kill MySQL")
	must(p.t, p.mysql.Restart(p.t.Context()))
}

// freezeSync has another sync take over, and then lets the first go on with what it had in hand.
func (p *proof) freezeSync() {
	p.note("freeze sync, and replace it")
	frozen := p.syncing
	must(p.t, frozen.Signal(syscall.SIGSTOP))
	p.endSyncLock()
	changes := p.status().Changes
	p.syncing = p.start("sync")
	p.await(p.syncing, "the second sync applies changes", func() bool { return p.status().Changes > changes+50 })
	must(p.t, frozen.Signal(syscall.SIGCONT))
	p.await(frozen, "the first sync gives way", func() bool { return strings.Contains(frozen.String(), "another sync") })
	frozen.Kill()
}

func (p *proof) loseQuorum() {
	second := p.Nodes()[0]
	if second == p.lost {
		second = p.Nodes()[1]
	}
	p.note("freeze node %s too, which leaves no quorum", second)
	must(p.t, second.Pause())
	p.await(p.syncing, "sync says that Cassandra fails", func() bool { return strings.Contains(p.status().Reason, "waiting for Cassandra") })
	must(p.t, second.Resume())
}

func (p *proof) awaitCatchUp() {
	p.await(p.syncing, "sync has caught up", func() bool { now := p.status(); return now.Syncing && now.Reason == "" && now.LagSeconds < 1 })
}

func (p *proof) holding() bool {
	return p.count("SELECT held_until > "+mysqlClock+" FROM cqlguard_switch") == 1
}

// freezeSyncAtHold is called with the fence's row locked, so that the cut-over cannot get past its hold
// unseen. It tries again if the hold ended before sync was frozen, as the cut-over also does.
func (p *proof) freezeSyncAtHold(cutover *background) {
	for {
		p.await(cutover, "cutover holds writes", p.holding)
		if must(p.t, p.syncing.Signal(syscall.SIGSTOP)); p.holding() {
			return
		}
		must(p.t, p.syncing.Signal(syscall.SIGCONT))
	}
}

func (p *proof) awaitFence(cutover *background) {
	p.await(cutover, "the fence is up", func() bool { return p.count("SELECT fenced_until > "+mysqlClock+" FROM cqlguard_fence") == 1 })
}

// killCutover leaves a fence that nobody takes down.
func (p *proof) killCutover() {
	p.note("cut over, to be killed")
	blocker, err := p.db.BeginTx(p.t.Context(), nil)
	must(p.t, err)
	defer func() { _ = blocker.Rollback() }()
	_, err = blocker.ExecContext(p.t.Context(), "SELECT * FROM cqlguard_fence LOCK IN SHARE MODE")
	must(p.t, err)
	cutover := p.start("cutover", "--max-hold", "6s")
	p.freezeSyncAtHold(cutover)
	must(p.t, blocker.Rollback())
	p.awaitFence(cutover)
	if _, err := p.db.ExecContext(p.t.Context(), "UPDATE customers SET name = name WHERE name = 'boundary'"); !isFenced(err) && p.holding() {
		p.t.Errorf("a write at the fence: %v", err)
	}
	p.pause(300 * time.Millisecond)
	p.note("kill cutover")
	cutover.Kill()
	must(p.t, p.syncing.Signal(syscall.SIGCONT))
	if phase := p.status().Phase; phase != "cutting_over" && p.holding() {
		p.t.Errorf("the phase is %q while writes are held", phase)
	}

	eventually(p.t, "the fence expires", func() bool { return !p.holding() })
	p.advance(&p.direct, 10)
	p.advance(&p.throughSwitch, 10)
	if phase := p.status().Phase; phase != "following" {
		p.t.Fatalf("the phase is %q after a cut-over was killed", phase)
	}
	p.killSync()
	p.awaitCatchUp()
}

// cutOver has a transaction that is past the fence commit at the last moment, while sync is
// frozen. So only the wait for the log to drain can bring it to Cassandra.
func (p *proof) cutOver() {
	p.note("cut over")
	var cutover *background
	must(p.t, p.slow.WriteSlowly(p.t.Context(), func() {
		cutover = p.start("cutover", "--max-hold", "20s")
		p.freezeSyncAtHold(cutover)
	}))
	p.awaitFence(cutover)
	time.Sleep(300 * time.Millisecond)
	must(p.t, p.syncing.Signal(syscall.SIGCONT))
	cutover.wantExit(p.t, 0, "Cassandra now takes all reads and writes")
	p.note("%s", cutover)
	p.syncing.wantExit(p.t, 0, "nothing more to sync")
}

// mysqlClock is in the unit of the move's own tables.
const mysqlClock = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))"

// endSyncLock does at once what MySQL does after half a minute to the lock of a frozen sync.
func (p *proof) endSyncLock() {
	p.sql(fmt.Sprint("KILL ", p.count("SELECT IS_USED_LOCK(CONCAT('cqlguard.sync.', HEX(CRC32(DATABASE()))))")))
}

func isFenced(err error) bool {
	return err != nil && strings.Contains(err.Error(), "cqlguard has fenced this table")
}
