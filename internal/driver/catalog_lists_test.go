package driver

import (
	"testing"

	"github.com/gocql/gocql"
)

func TestADefinitionProvesNothingUntilItIsReadAgain(t *testing.T) {
	s, err := Parse("DELETE c[1] FROM t WHERE k = 1")
	if err != nil {
		t.Fatal(err)
	}
	metadata, c := s.updateMetadata(new(gocql.QueryInfo)), NewCatalog("app", make(chan struct{}, 1))
	tables := definitions([]columnRow{{TableName: "t", ColumnName: "c", Type: "map<int, int>"}}, nil)
	for _, step := range []struct {
		name string
		do   func()
		want bool
	}{
		{"nothing is read", func() {}, false},
		{"the first read", func() { c.Update("app", "v1", tables, nil) }, true},
		{"a change", func() { c.SchemaChanged("v2", nil) }, false},
		{"a read that began before it", func() { c.Update("app", "v1", tables, nil) }, false},
		{"a read after it", func() { c.Update("app", "v2", tables, nil) }, true},
	} {
		if step.do(); s.idempotent(metadata, c) != step.want {
			t.Errorf("after %s: idempotent is %t", step.name, !step.want)
		}
	}
}
