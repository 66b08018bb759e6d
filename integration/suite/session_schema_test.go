package suite

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

func TestNewTableIsOnEveryNodeWhenExecReturns(t *testing.T) {
	r := use(t, oneDC)
	s, table := open(t, r.config(t)), r.name("fresh")
	var pinned []*session.Session
	for _, n := range r.Nodes() {
		cfg := r.calmConfig(t)
		cfg.Hosts, cfg.ContactsOnly = []string{n.Addr()}, true
		pinned = append(pinned, open(t, cfg))
	}

	began := time.Now()
	must(t, s.Query(`CREATE TABLE `+table+` (k int PRIMARY KEY)`).Exec(t.Context()))
	t.Logf("the schema change took %v", time.Since(began))
	for i, p := range pinned {
		must(t, p.Query(`INSERT INTO `+table+` (k) VALUES (?)`, i).Consistency(session.AllReplicas).Exec(t.Context()))
	}
	wantOne(t, s.Query(`SELECT count(*) FROM `+table), len(pinned))
}

func TestResultsStayRightAcrossSchemaChanges(t *testing.T) {
	r := use(t, oneDC)
	ctx, place := t.Context(), r.name("place")
	must(t, r.Exec(ctx, `CREATE TYPE `+keyspace+`.`+place+` (city text)`))
	table := r.table(t, `k int PRIMARY KEY, home frozen<`+place+`>, name text`)
	s := open(t, r.calmConfig(t))
	type address struct {
		City string `cql:"city"`
		Zip  int    `cql:"zip"`
	}
	type person struct {
		K, Age int
		Home   address
		Name   string
	}
	type nameOnly struct{ Name string }
	insert := `INSERT INTO ` + table + ` (k, home, name) VALUES (1, ?, 'Ada')`
	star := s.Query(`SELECT * FROM ` + table + ` WHERE k = 1`)
	// Each node has its own prepared copy of a statement.
	check := func(want person) {
		t.Helper()
		for range 12 {
			must(t, s.Query(insert, want.Home).Exec(ctx))
			wantOne(t, star, want)
			wantOne(t, star, nameOnly{want.Name})
		}
	}
	check(person{K: 1, Home: address{City: "Oslo"}, Name: "Ada"})

	// Another client makes the changes. The new column sorts before the others.
	must(t, r.Exec(ctx,
		`ALTER TABLE `+keyspace+`.`+table+` ADD age int`,
		`UPDATE `+keyspace+`.`+table+` SET age = 36 WHERE k = 1`))
	check(person{K: 1, Age: 36, Home: address{City: "Oslo"}, Name: "Ada"})

	must(t, r.Exec(ctx, `ALTER TYPE `+keyspace+`.`+place+` ADD zip int`))
	check(person{K: 1, Age: 36, Home: address{"Oslo", 150}, Name: "Ada"})

	must(t, s.Query(`ALTER TABLE `+table+` DROP age`).Exec(ctx))
	check(person{K: 1, Home: address{"Oslo", 150}, Name: "Ada"})
}

func TestLazySessionWaitsForItsKeyspace(t *testing.T) {
	r := use(t, oneDC)
	cfg := r.config(t)
	cfg.Keyspace = r.name("later")
	err := openError(t, cfg)
	wantError(t, err, nil, cfg.Keyspace, "Config.Keyspace")
	if errors.Is(err, session.ErrNoHostAvailable) {
		t.Errorf("a missing keyspace passes for a network fault: %v", err)
	}

	cfg.Lazy = true
	began, before := time.Now(), r.total(accepted)
	s := openOnly(t, cfg)
	write := s.Query(putKV, "lazy", 1)
	for time.Since(began) < 2*time.Second {
		wantError(t, write.Timeout(waitTimeout).Exec(t.Context()), nil, cfg.Keyspace)
		time.Sleep(10 * time.Millisecond)
	}
	dials, waited := r.total(accepted)-before, time.Since(began)
	if limit := 4 * len(r.Nodes()) * int(waited.Seconds()); dials > limit {
		t.Errorf("%d sockets were opened in %v, want at most %d", dials, waited, limit)
	}

	must(t, r.CreateKeyspace(t.Context(), cfg.Keyspace, map[string]int{localDC: 3}))
	must(t, r.Exec(t.Context(), fmt.Sprintf(`CREATE TABLE %s.kv (k text PRIMARY KEY, v int)`, cfg.Keyspace)))
	t.Logf("ready after %v", eventually(t, "a call succeeds", func() bool { return write.Exec(t.Context()) == nil }))
}
