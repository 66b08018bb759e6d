package client

import (
	"context"
	"errors"
	"testing"

	"github.com/cqlguard/cqlguard/integration/internal/proxy"
)

func TestAudit(t *testing.T) {
	unknown, refused := errors.New("outcome unknown"), errors.New("refused")
	for name, c := range map[string]struct {
		said    error
		applied int64
		want    Audit
	}{
		"acknowledged":             {nil, 1, Audit{}},
		"acknowledged and missing": {nil, 0, Audit{Untrue: 1}},
		"acknowledged and doubled": {nil, 2, Audit{Doubled: 1}},
		"unknown and applied":      {unknown, 1, Audit{}},
		"unknown and missing":      {unknown, 0, Audit{}},
		"unknown and doubled":      {unknown, 2, Audit{Doubled: 1}},
		"refused":                  {refused, 0, Audit{}},
		"refused and applied":      {refused, 1, Audit{Untrue: 1}},
	} {
		counters := map[string]int64{}
		client := &Client{
			increment: func(_ context.Context, key string) error {
				counters[key] += c.applied
				return c.said
			},
			unapplied: func(err error) bool { return errors.Is(err, refused) },
		}
		_ = client.IncrementLog("earlier").Increment(t.Context(), 0) // must not share a counter
		log := client.IncrementLog("this")
		if err := log.Increment(t.Context(), 0); !errors.Is(err, c.said) {
			t.Errorf("%s: got error %v", name, err)
		}
		if got := log.Audit(counters); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestSentTellsSimilarNamesApart(t *testing.T) {
	short, long := &Client{Name: "gocql"}, &Client{Name: "gocql, tuned"}
	request := proxy.Request{Body: []byte("\x00\x01" + long.key(7))}
	if short.Sent(request) || !long.Sent(request) {
		t.Errorf("%q is %s's alone", request.Body, long.Name)
	}
}
