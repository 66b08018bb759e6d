package mariadb

import "testing"

func TestKeepsItsDataThroughAKill(t *testing.T) {
	s, err := Start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if err := s.Exec(t.Context(), "CREATE DATABASE app"); err != nil {
		t.Fatal(err)
	}
	if s.Kill(); s.Exec(t.Context(), "DO 1") == nil {
		t.Error("the server answers after Kill")
	}
	if err := s.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	var address string
	err = s.root.QueryRowContext(t.Context(), "SELECT @@bind_address FROM information_schema.schemata WHERE schema_name = 'app'").Scan(&address)
	if err != nil || address != "127.0.0.1" {
		t.Errorf("serving on %q: %v", address, err)
	}
}
