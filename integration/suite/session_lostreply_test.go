package suite

import (
	"bytes"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/session"
)

// marked is the first of some keys that stand out among a request's bytes.
const marked = 0x7E57_0000

// binds reports whether a request has key among its values.
func binds(request proxy.Request, key int) bool {
	const size = 4
	return bytes.Contains(request.Body, binary.BigEndian.AppendUint32([]byte{0, 0, 0, size}, uint32(key)))
}

// loseFirstReply loses the reply to the first request that binds key, on
// whichever node, and counts all such requests. They wait until meanwhile has run.
func (r *rig) loseFirstReply(key int, meanwhile func()) *atomic.Int32 {
	var once sync.Once
	var sent atomic.Int32
	r.each(func(p *proxy.Proxy) {
		p.DropReplies(func(request proxy.Request) (lose bool) {
			if binds(request, key) {
				sent.Add(1)
				once.Do(func() { lose = true; meanwhile() })
			}
			return lose
		})
	})
	return &sent
}

func TestLostReplies(t *testing.T) {
	r := use(t, oneDC)
	counters := r.table(t, `k int PRIMARY KEY, n counter`)
	table := r.table(t, `k int PRIMARY KEY, items list<int>, v int`)
	s, ctx := open(t, r.config(t)), t.Context()
	increment := `UPDATE ` + counters + ` SET n = n + 1 WHERE k = ?`
	push := `UPDATE ` + table + ` SET items = items + [7] WHERE k = ?`
	put := `INSERT INTO ` + keyspace + `.` + table + ` (k, v) VALUES (?, ?)`
	read := func(column, table string, k int) session.Query {
		return s.Query(`SELECT toJson(`+column+`) FROM `+table+` WHERE k = ?`, k).Timeout(waitTimeout)
	}

	for i, c := range []struct {
		name                string
		write               func(k int) session.Query
		table, column, want string
	}{
		{"counter", func(k int) session.Query { return s.Query(increment, k) }, counters, "n", "1"},
		{"counter batch", func(k int) session.Query {
			return s.Batch(session.CounterBatch, s.Query(increment, k))
		}, counters, "n", "1"},
		{"append", func(k int) session.Query { return s.Query(push, k) }, table, "items", "[7]"},
		{"whole list", func(k int) session.Query {
			return s.Query(`INSERT INTO `+table+` (k, items) VALUES (?, ?)`, k, []int{7})
		}, table, "items", "[7]"},
		{"batch with an append", func(k int) session.Query {
			return s.Batch(session.LoggedBatch, s.Query(put, k, 1), s.Query(push, k))
		}, table, "items", "[7]"},
		{"LWT", func(k int) session.Query { return s.Query(put+` IF NOT EXISTS`, k, 1) }, table, "v", "1"},
	} {
		t.Run(c.name+" is not sent again", func(t *testing.T) {
			awaitAllUp(t, s)
			key := marked + 1 + i
			sent := r.loseFirstReply(key, func() {})
			err := c.write(key).Timeout(time.Second).Exec(ctx)
			wantError(t, err, session.ErrOutcomeUnknown)
			if errors.Is(err, session.ErrNotApplied) {
				t.Errorf("an applied write passes for a refused one: %v", err)
			}
			wantEqual(t, sent.Load(), 1)

			var got string
			eventually(t, "the write shows", func() bool { return read(c.column, c.table, key).Scan(ctx, &got) == nil })
			wantEqual(t, got, c.want)
		})
	}

	t.Run("insert is sent again, and loses to a newer write", func(t *testing.T) {
		awaitAllUp(t, s)
		rival, err := r.Nodes()[0].Session(ctx)
		must(t, err)
		defer rival.Close()
		// The rival's write is stamped after the first attempt, and a fresh stamp
		// on the second would be later still.
		overwritten := make(chan error, 1)
		sent := r.loseFirstReply(marked, func() { overwritten <- rival.Query(put, marked, 2).Exec() })
		must(t, s.Query(put, marked, 1).Timeout(waitTimeout).Exec(ctx))
		if sent.Load() < 2 {
			t.Fatalf("the insert was sent %d times", sent.Load())
		}
		must(t, <-overwritten)
		wantOne(t, read("v", table, marked).Consistency(session.AllReplicas), "2")
	})
}

func TestContendersLearnTheTruthOrThatItIsUnknown(t *testing.T) {
	r := use(t, oneDC)
	s := open(t, r.calmConfig(t))
	told := 0
	// A few contenders mostly get an answer, and a crowd mostly times out.
	for _, contenders := range []int{2, 3, 4, 50} {
		key := r.name("prize")
		claim := func(id int) (bool, error) { return s.Query(putKV+` IF NOT EXISTS`, key, id).CAS(t.Context()) }
		applied, errs := make([]bool, contenders), make([]error, contenders)
		var group sync.WaitGroup
		for id := range contenders {
			group.Go(func() { applied[id], errs[id] = claim(id) })
		}
		group.Wait()

		// A last contender settles the race, and wins it if nobody had.
		var winner int
		eventually(t, "the race is settled", func() bool {
			_, err := claim(-1)
			return err == nil && s.Query(getKV, key).Consistency(session.LocalSerial).Scan(t.Context(), &winner) == nil
		})
		unknown := 0
		for id, err := range errs {
			if errors.Is(err, session.ErrOutcomeUnknown) {
				unknown++
			} else if applied[id] != (id == winner) {
				t.Errorf("contender %d was told %v, %v, and the winner is %d", id, applied[id], err, winner)
			}
		}
		t.Logf("%d of %d outcomes were unknown", unknown, contenders)
		told += contenders - unknown
	}
	if told == 0 {
		t.Error("no contender was told its outcome")
	}
}
