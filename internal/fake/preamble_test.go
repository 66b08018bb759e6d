package fake_test

import (
	"bytes"
	"testing"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
)

type tracer [][]byte

func (t *tracer) Trace(id []byte) { *t = append(*t, bytes.Clone(id)) }

func TestTracesAndPayloadsTravelBothWays(t *testing.T) {
	withSession(t, oneNode(), func(t *testing.T, c *fake.Cluster, s *gocql.Session) {
		var got *fake.Request
		must(t, c.Script(readStatement(func(r *fake.Request) fake.Reply {
			got = r
			return fake.Rows(fake.Row{"ada"}).Warn("careful").WithPayload(map[string][]byte{"echo": r.Payload["ask"]})
		})))
		var ids tracer
		iter := s.Query(readName, 1).Trace(&ids).CustomPayload(map[string][]byte{"ask": []byte("hello")}).Iter()
		equal(t, "payload", string(iter.GetCustomPayload()["echo"]), "hello")
		equal(t, "warnings", len(iter.Warnings()), 1)
		equal(t, "rows", iter.NumRows(), 1)
		must(t, iter.Close())
		if len(ids) != 2 || bytes.Equal(ids[0], ids[1]) || !bytes.Equal(ids[1], got.TraceID) {
			t.Errorf("trace ids = %x, want the prepare's and then %x", ids, got.TraceID)
		}

		must(t, read(s))
		equal(t, "a plain request has neither", got.TraceID == nil && got.Payload == nil, true)
	})
}
