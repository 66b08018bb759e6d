package codec

import (
	"reflect"
	"strings"
	"testing"
)

func TestAnExactNameWinsOverALooseOne(t *testing.T) {
	type inner struct {
		Login  string `cql:"user_name"`
		UserID int    `cql:"user_id"`
	}
	type outer struct {
		inner
		Username string
		UserID   int
	}
	type underscores struct{ UserID, User_ID int } //nolint:revive // The underscore is what is tested.
	type cased struct {
		Name   string
		Quoted string `cql:"Name"`
	}
	for _, c := range []struct {
		typ         any
		names, want string
	}{
		{outer{}, "user_name", "inner.Login"},
		{outer{}, "username user_name", "Username inner.Login"},
		{outer{}, "user_id", "UserID"}, // it hides the inner one
		{underscores{}, "user_id userid", "User_ID UserID"},
		{cased{}, "name Name", "Name Quoted"},
		{cased{}, "Name name", "Quoted Name"},
		{struct{ AB int }{}, "a_b _ab ab ab", "- - AB AB"},
		{struct{ AB int }{}, "a_b _ab", "both"},
		{struct{ ID, Id int }{}, "Id", "Id"}, //nolint:revive // So is the case.
	} {
		names := strings.Fields(c.names)
		p := newLayout(reflect.TypeOf(c.typ)).planFor(len(names), func(i int) string { return names[i] })
		var got []string
		for _, f := range p.fields {
			if got = append(got, "-"); f != nil {
				got[len(got)-1] = f.path
			}
		}
		if p.err != nil {
			got = strings.Fields(p.err.Error())[:1]
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%T gives %s to %v (%v), want %s", c.typ, c.names, got, p.err, c.want)
		}
	}
}
