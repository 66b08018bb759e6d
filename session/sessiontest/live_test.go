package sessiontest_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/session/sessiontest"
)

// ending records how a test was ended.
type ending struct {
	testing.TB
	said chan string
}

func (e ending) Skipf(format string, args ...any)  { e.end("skipped: "+format, args) }
func (e ending) Fatalf(format string, args ...any) { e.end("failed: "+format, args) }

func (e ending) end(format string, args []any) {
	e.said <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestLiveStopsBeforeItConnects(t *testing.T) {
	for url, want := range map[string]string{
		"":                                    "skipped: sessiontest: this test needs Cassandra: set CASSANDRA_URL",
		"cassandra://ada:hunter2":             "failed: sessiontest: CASSANDRA_URL: session: bad URL",
		"cassandra://ada:hunter2@127.0.0.1:1": "failed: sessiontest: the schema: line 1",
	} {
		t.Setenv("CASSANDRA_URL", url)
		e := ending{t, make(chan string, 1)}
		go func() {
			defer close(e.said)
			sessiontest.Live(e, "CREATE ROLE r")
		}()
		if got := <-e.said; !strings.HasPrefix(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %q, want %q", url, got, want)
		}
	}
}
