package ttl

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

// The stored form is a promise: change this test only with a new format.
func TestWhatIsStored(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		c, s := onTheWire(t)
		counter, err := NewCounter(s, CounterConfig{Table: "throttle", Name: "mail", Window: 64 * time.Second})
		testutil.Must(t, err)
		time.Sleep(2 * time.Second) // a bubble's clock starts on the first second of a period
		_, err = counter.Add(t.Context(), "\x00\xff'", 300)
		testutil.Must(t, err)

		var ttl, version int
		var generation, since, period int64
		var counts, key []byte
		var scope string
		testutil.Must(t, writesTo(c)[0].Scan(&ttl, &version, &generation, &since, &counts, &scope, &key, &period))
		testutil.Equal(t, "the row", fmt.Sprintf("%d %d %d %d %x %s %q %d", ttl, version, generation, since, counts, scope, key, period),
			"141 1 0 946684802000000 0000ac02"+strings.Repeat("00", 61)+` counter/64000000/mail "\x00\xff'" 14791950`)
		for _, r := range c.Requests() {
			testutil.Equal(t, "the consistency", r.Consistency, gocql.LocalQuorum)
			testutil.Equal(t, "the serial level", r.Serial, 0)
		}
	})
}

type storedRow struct {
	Scope, Key                                 string
	Period, Writer, Generation, Since, Written int64
	Format                                     int
	Counts                                     []byte
}

func (r storedRow) columns() fake.Row {
	return fake.Row{r.Period, r.Writer, r.Format, r.Generation, r.Since, r.Counts, r.Written}
}

// holding returns a session on a table that has rows, and ignores writes.
func holding(t *testing.T, rows []storedRow) *session.Session {
	_, s := answering(t, func(request *fake.Request) fake.Reply {
		var scope, key string
		var periods []int64
		if err := request.Scan(&scope, &key, &periods); err != nil {
			return fake.Invalid(err.Error())
		}
		var found []fake.Row
		for _, r := range rows {
			if r.Scope == scope && r.Key == key && slices.Contains(periods, r.Period) {
				found = append(found, r.columns())
			}
		}
		return fake.Rows(found...)
	})
	return s
}

// Two processes wrote these rows in the first 90 minutes of a bubble's clock. Every
// later version must read them so: never edit the file, or what is expected of it.
func TestFormat1IsReadWhole(t *testing.T) {
	file, err := os.ReadFile("testdata/format1.json")
	testutil.Must(t, err)
	var rows []storedRow
	testutil.Must(t, json.Unmarshal(file, &rows))

	testutil.Bubble(t, func(t *testing.T) {
		time.Sleep(90 * time.Minute)
		s := holding(t, rows)
		mail, err := NewCounter(s, CounterConfig{Table: "throttle", Name: "mail", Window: time.Hour})
		testutil.Must(t, err)
		for key, want := range map[string]int64{
			"two writers": 7 + 300,
			"two periods": 20 + 400, // and 1 that has left the window
			"reset":       2,        // and 50 before another writer's reset
			"large\x00é":  1_000_000_000_000,
		} {
			count, err := mail.Count(t.Context(), key)
			testutil.Must(t, err)
			testutil.Equal(t, key, count, want)
		}

		logins, err := NewLimiter(s, LimiterConfig{Table: "throttle", Name: "login", Limit: 3, Window: time.Hour})
		testutil.Must(t, err)
		for key, want := range map[string]string{"locked": "false 0 40m0s", "refunded": "true 2 0s"} {
			d, err := logins.Peek(t.Context(), key)
			testutil.Must(t, err)
			testutil.Equal(t, key, fmt.Sprint(d.Allowed, d.Remaining, d.RetryAfter.Truncate(5*time.Minute)), want)
		}
	})
}
