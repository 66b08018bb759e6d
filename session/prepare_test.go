package session_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

const moveHome = `UPDATE homes SET home = ? WHERE id = 1`

// homes is a cluster whose table app.homes has a type, Address, that holds another, place.
type homes struct {
	*fake.Cluster
	session *session.Session

	mu        sync.Mutex
	place     []fake.Column
	spellings map[string]bool // of moveHome, as prepared
}

func withHomes(t *testing.T, test func(*testing.T, *homes)) {
	bubble(t, func(t *testing.T) {
		h := &homes{place: []fake.Column{fake.Col("city", fake.Text)}, spellings: make(map[string]bool)}
		cfg := dcs("ORD")
		cfg.Describe = h.describe
		h.Cluster = startCluster(t, cfg)
		quoted := fake.Col("home", fake.UDT("app", `"Address"`, nameColumn))
		must(t, h.SetTable(fake.Table{Keyspace: "app", Name: "homes", PartitionKey: []fake.Column{idColumn}, Regular: []fake.Column{quoted}}))
		for _, n := range h.Nodes() {
			n.Latency(time.Millisecond)
		}
		h.session = open(t, configFor(h.Cluster))
		h.moveOnEveryNode(t, map[string]any{"city": "York"})
		time.Sleep(1500 * time.Millisecond)
		test(t, h)
	})
}

func (h *homes) describe(text, _ string) *fake.Statement {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case strings.HasPrefix(text, moveHome):
		h.spellings[text] = true
		address := fake.UDT("app", "Address", fake.Col("at", fake.UDT("app", "place", h.place...)))
		return &fake.Statement{Keyspace: "app", Table: "homes", Params: []fake.Column{fake.Col("home", address)}}
	case strings.Contains(text, "system_schema.types"):
		var names, types []string
		for _, field := range h.place {
			names, types = append(names, field.Name), append(types, "text")
		}
		return &fake.Statement{
			Params:  []fake.Column{fake.Col("keyspace_name", fake.Text)},
			Columns: []fake.Column{fake.Col("type_name", fake.Text), fake.Col("field_names", fake.List(fake.Text)), fake.Col("field_types", fake.List(fake.Text))},
			Handler: always(fake.Rows(fake.Row{"Address", []string{"at"}, []string{"frozen<place>"}}, fake.Row{"place", names, types})),
		}
	}
	return nil
}

func (h *homes) addField(name string) {
	h.mu.Lock()
	h.place = append(h.place, fake.Col(name, fake.Text))
	h.mu.Unlock()
	h.SetKeyspace("altered", fake.Simple(1)) // for a new schema version
}

func (h *homes) move(t *testing.T, place any) error {
	return h.session.Query(moveHome, map[string]any{"at": place}).Exec(t.Context())
}

func (h *homes) moveOnEveryNode(t *testing.T, place any) {
	t.Helper()
	for range 9 {
		must(t, h.move(t, place))
	}
}

func (h *homes) copies() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.spellings)
}

func TestOnlyAChangeToWhatAStatementUsesPreparesItAgain(t *testing.T) {
	withHomes(t, func(t *testing.T, h *homes) {
		york := map[string]any{"city": "York"}
		for i := range 50 {
			h.SetKeyspace(fmt.Sprint("tenant", i), fake.Simple(1))
			must(t, h.SetTable(fake.Table{Keyspace: "app", Name: fmt.Sprint("other", i), PartitionKey: []fake.Column{idColumn}}))
			is(t, h.move(t, "no place"), session.ErrInvalidQuery)
			time.Sleep(2 * time.Second)
			h.moveOnEveryNode(t, york)
		}
		equal(t, "copies after unrelated changes", h.copies(), 1)

		h.addField("street")
		time.Sleep(2 * time.Second)
		h.moveOnEveryNode(t, york)
		equal(t, "copies after a change to a nested type", h.copies(), 2)

		const alter = "ALTER TABLE homes ADD name text"
		must(t, h.Script(fake.Statement{CQL: alter, Handler: func(*fake.Request) fake.Reply {
			columns := []fake.Column{fake.Col("home", fake.UDT("app", `"Address"`, nameColumn)), nameColumn}
			must(t, h.SetTable(fake.Table{Keyspace: "app", Name: "homes", PartitionKey: []fake.Column{idColumn}, Regular: columns}))
			return fake.SchemaChanged(fake.Updated, "app", "homes")
		}}))
		must(t, h.session.Query(alter).Exec(t.Context()))
		must(t, h.move(t, york))
		equal(t, "copies at once after the session's own change", h.copies(), 3)
	})
}

type streetAddress struct{ City, Street string }

func TestCallsThatMeetAChangeTogetherShareOneCheck(t *testing.T) {
	withHomes(t, func(t *testing.T, h *homes) {
		for range 100 { // another mistake does not use up the checks
			is(t, h.move(t, "no place"), session.ErrInvalidQuery)
		}
		h.addField("street")
		began, before := time.Now(), h.Counts().System
		var calls sync.WaitGroup
		for range 100 {
			calls.Go(func() { is(t, h.move(t, streetAddress{"York", "Shambles"}), nil) })
		}
		calls.Wait()
		atMost(t, "the time", time.Since(began), 20*time.Millisecond)
		atMost(t, "system reads, with those of the topology", h.Counts().System-before, 8)
		equal(t, "copies", h.copies(), 2)
	})
}

func TestANodeThatLaggedBehindAListedTypePreparesAgain(t *testing.T) {
	withHomes(t, func(t *testing.T, h *homes) {
		laggard := h.Nodes()[2]
		laggard.EditLocalRow(func(r *fake.HostRow) { r.SchemaVersion = "00000000-0000-1000-8000-000000000001" })
		time.Sleep(5 * time.Second)
		h.addField("street")
		time.Sleep(5 * time.Second)

		setPlace := func(fields []fake.Column) (old []fake.Column) {
			h.mu.Lock()
			defer h.mu.Unlock()
			old, h.place = h.place, fields
			return old
		}
		latest := setPlace([]fake.Column{fake.Col("city", fake.Text)}) // as the laggard answers
		h.moveOnEveryNode(t, map[string]any{"city": "York"})
		setPlace(latest)
		laggard.Heal()
		h.moveOnEveryNode(t, streetAddress{"York", "Shambles"})
		equal(t, "copies", h.copies(), 3)
	})
}
