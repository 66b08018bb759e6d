package ttl

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

func throttleTable() fake.Table {
	return fake.Table{
		Keyspace: "app", Name: "throttle",
		PartitionKey: []fake.Column{fake.Col("scope", fake.Text), fake.Col("key", fake.Blob), fake.Col("period", fake.BigInt)},
		Clustering:   []fake.Column{fake.Col("writer", fake.BigInt)},
		Regular:      []fake.Column{fake.Col("format", fake.Int), fake.Col("generation", fake.BigInt), fake.Col("since", fake.BigInt), fake.Col("counts", fake.Blob)},
	}
}

// onTheWire returns a session on a table whose every read gives rows.
func onTheWire(t testing.TB, rows ...fake.Row) (*fake.Cluster, *session.Session) {
	return answering(t, fake.Paged(rows))
}

func answering(t testing.TB, read func(*fake.Request) fake.Reply) (*fake.Cluster, *session.Session) {
	c, shape := testutil.Cluster(t, testutil.DCs("ORD")), throttleTable()
	testutil.Must(t, c.SetTable(shape))
	key, writer, values := shape.PartitionKey, shape.Clustering, shape.Regular
	statements := newCassandraStore(table{keyspace: "app", name: "throttle"}, "")
	testutil.Must(t, c.Script(
		fake.Statement{
			CQL: statements.selectRows, Params: []fake.Column{key[0], key[1], fake.Col("in(period)", fake.List(fake.BigInt))},
			Columns: slices.Concat(key[2:], writer, values, []fake.Column{fake.Col("written", fake.BigInt)}), Handler: read,
		},
		fake.Statement{CQL: statements.updateRow, Params: slices.Concat([]fake.Column{fake.Col("[ttl]", fake.Int)}, values, key, writer)},
	))
	cfg := testutil.Config(c)
	cfg.Consistency, cfg.SerialConsistency = session.LocalOne, session.Serial
	return c, testutil.Open(t, cfg)
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("the error is %v, want %q", err, text)
	}
}

func writesTo(c *fake.Cluster) []*fake.Request {
	return slices.DeleteFunc(c.Requests(), func(r *fake.Request) bool { return !strings.HasPrefix(r.CQL, "UPDATE") })
}

func TestRowsThatCannotBeReadAreNeverWrittenOver(t *testing.T) {
	empty := make([]byte, bucketsPerPeriod)
	for want, found := range map[string]fake.Row{
		"has format 2, and this release reads up to 1: upgrade": {1, 1, 2, 0, 0, []byte("?"), 0},
		"app.throttle: a row is damaged":                        {1, 1, 1, 0, 0, empty[1:], 0},
		"a row is damaged":                                      {1, 1, nil, 0, 0, empty, nil},
	} {
		testutil.Bubble(t, func(t *testing.T) {
			c, s := onTheWire(t, found)
			l, err := NewLimiter(s, LimiterConfig{Table: "app.throttle", Limit: 5, Window: time.Minute})
			testutil.Must(t, err)
			_, err = l.Allow(t.Context(), "k")
			wantText(t, err, want)
			wantText(t, l.Reset(t.Context(), "k"), want)
			testutil.Equal(t, "writes", len(writesTo(c)), 0)
		})
	}
}

func TestATableOfAnotherShapeIsLeftAlone(t *testing.T) {
	for want, edit := range map[string]func(*fake.Table){
		`lacks the regular column "counts" of type blob`:    func(t *fake.Table) { t.Regular[3].Type = fake.Text },
		`lacks the partition key column "scope"`:            func(t *fake.Table) { slices.Reverse(t.PartitionKey) },
		`has the clustering column "more" of type timeuuid`: func(t *fake.Table) { t.Clustering = append(t.Clustering, fake.Col("more", fake.TimeUUID)) },
	} {
		testutil.Bubble(t, func(t *testing.T) {
			c, s := onTheWire(t)
			shape := throttleTable()
			edit(&shape)
			testutil.Must(t, c.SetTable(shape))
			counter, err := NewCounter(s, CounterConfig{Table: "throttle", Window: time.Minute})
			testutil.Must(t, err)
			_, err = counter.Add(t.Context(), "k", 1)
			wantText(t, err, want)
			wantText(t, CreateTable(t.Context(), s, "throttle"), want)
			testutil.Equal(t, "requests", len(c.Requests()), 0)
			c.DropTable("app", "throttle")
			wantText(t, counter.Reset(t.Context(), "k"), "app.throttle does not exist: make it with ttl.CreateTable")
			testutil.Equal(t, "writes", len(writesTo(c)), 0)
		})
	}
}

func TestTheMiddlewareLogsWhyItFailsAndNotForEachRequest(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		_, s := onTheWire(t)
		core, logs := observer.New(zap.InfoLevel)
		l, err := NewLimiter(s, LimiterConfig{Table: "mistyped", Limit: 5, Window: time.Minute, Logger: zap.New(core)})
		testutil.Must(t, err)
		handler := l.Middleware(func(*http.Request) string { return "k" })(http.NotFoundHandler())
		for range 15 {
			handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
			time.Sleep(time.Second)
		}
		testutil.Equal(t, "lines", logs.Len(), 2)
		testutil.Equal(t, "the cause is named", strings.Contains(fmt.Sprint(logs.All()[0].ContextMap()), "app.mistyped does not exist"), true)
	})
}

func TestBadInputIsRefusedBeforeAnyQuery(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		c, s := onTheWire(t)
		for want, edit := range map[string]func(*LimiterConfig){
			`the Table is ""`:                 func(c *LimiterConfig) { c.Table = "" },
			`the Table is "t; DROP TABLE x"`:  func(c *LimiterConfig) { c.Table = "t; DROP TABLE x" },
			`the Table is "a.b.c"`:            func(c *LimiterConfig) { c.Table = "a.b.c" },
			"each of 1 to 48":                 func(c *LimiterConfig) { c.Table = strings.Repeat("t", 49) },
			"the Limit is 0: use 1 to":        func(c *LimiterConfig) { c.Limit = 0 },
			"the Limit is 1000000001":         func(c *LimiterConfig) { c.Limit = maxLimit + 1 },
			"the Window is 15ns: use 100ms":   func(c *LimiterConfig) { c.Window = 15 },
			"the Window is 8785h0m0s":         func(c *LimiterConfig) { c.Window = maxWindow + time.Hour },
			"the Name has 65 bytes":           func(c *LimiterConfig) { c.Name = strings.Repeat("n", 65) },
			"the Name has 1 bytes: use up to": func(c *LimiterConfig) { c.Name = "\xff" },
		} {
			cfg := LimiterConfig{Table: "throttle", Limit: 5, Window: time.Minute}
			edit(&cfg)
			_, err := NewLimiter(s, cfg)
			wantText(t, err, want)
		}
		good := CounterConfig{Table: "throttle", Window: time.Minute}
		_, err := NewCounter(nil, good)
		wantText(t, err, "the session is nil")
		_, err = Audit(t.Context(), nil)
		wantText(t, err, "the session is nil")
		_, err = Schema(`t" WITH`)
		wantText(t, err, "the Table is")
		bare := testutil.Config(c)
		bare.Keyspace = ""
		wantText(t, CreateTable(t.Context(), testutil.Open(t, bare), "throttle"), `use "keyspace.throttle"`)

		counter, err := NewCounter(s, good)
		testutil.Must(t, err)
		for _, amount := range []int64{0, -1, maxAmount + 1} {
			_, err := counter.Add(t.Context(), "k", amount)
			wantText(t, err, "use 1 to 1000000000000")
		}
		for _, key := range []string{"", strings.Repeat("secret", 171)} {
			_, err := counter.Count(t.Context(), key)
			if !errors.Is(err, ErrBadKey) || strings.Contains(err.Error(), "secret") {
				t.Errorf("for a key of %d bytes the error is %v", len(key), err)
			}
		}
		testutil.Equal(t, "requests", len(c.Requests()), 0)
	})
}

// BenchmarkMemory reports the heap after so many distinct keys, each of which is
// first allowed by one limiter, and then denied by another.
func BenchmarkMemory(b *testing.B) {
	const window, workers = time.Hour, 64
	g, full := newBucketLayout(window), row{}
	bucket := g.bucket(time.Now().UnixMicro())
	full.counts[bucket%bucketsPerPeriod] = 1
	_, s := onTheWire(b, fake.Row{periodOf(bucket), 2, format, 0, 0, full.encodeCounts(), 0})
	for _, keys := range []int64{100_000, 1_000_000} {
		b.Run(fmt.Sprint(keys), func(b *testing.B) {
			roomy, err := NewLimiter(s, LimiterConfig{Table: "throttle", Limit: 5, Window: window})
			testutil.Must(b, err)
			tight := newLimiter(roomy.rows, 1)
			for b.Loop() {
				var next atomic.Int64
				together(workers, func(int) {
					for n := next.Add(1); n <= keys; n = next.Add(1) {
						allowed, err := roomy.Allow(b.Context(), fmt.Sprint("user-", n))
						denied, err2 := tight.Allow(b.Context(), fmt.Sprint("user-", n))
						if !allowed.Allowed || denied.RetryAfter == 0 {
							b.Error(allowed, err, denied, err2)
							return
						}
					}
				})
			}
			var heap runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&heap)
			b.ReportMetric(float64(heap.HeapAlloc)/(1<<20), "MiB")
			runtime.KeepAlive([]*Limiter{roomy, tight})
		})
	}
}
