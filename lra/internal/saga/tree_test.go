package saga

import (
	"strings"
	"testing"
	"time"
)

// storedInFormat1 has every field. Every later version must read it: never edit it.
const storedInFormat1 = `{"base":"http://lra/lra-coordinator","root":{"uid":"0A","client":"trip","status":"Cancelling","started":1000,"deadline":9000,"steps":[` +
	`{"participant":{"id":"P","link":"\u003chttp://p/undo\u003e; rel=compensate","data":"c2VhdA==","progress":"Compensating","location":"http://p/job","remembers":true,"undoing":true}},` +
	`{"child":{"uid":"0A_B","status":"FailedToCancel","started":2000,"ended":3000,"steps":[` +
	`{"participant":{"id":"Q","link":"\u003chttp://q\u003e; rel=\"compensate after\"","progress":"FailedToCompensate","told":true}}]}}]}}`

func TestFormat1IsReadWhole(t *testing.T) {
	for _, record := range []string{storedInFormat1, `{"base":"b","root":{"uid":"1C","status":"Closed","started":1,"ended":2,"over":true}}`} {
		if f, err := Decode(record); err != nil || f.Encode() != record {
			t.Fatalf("%s came back as %+v, %v", record, f, err)
		}
	}
	f, _ := Decode(storedInFormat1)
	call, _ := f.Next(time.Time{})
	if call.Rel != RelStatus || call.URL != "http://p/job" || call.Header.Get(HeaderData) != "seat" {
		t.Fatalf("the next call is %+v", call)
	}
	f.Record(call, Answer{Code: 200, Body: "Compensated"}, time.UnixMilli(4000))
	if _, more := f.Due(); more || f.Root.Status != FailedToCancel {
		t.Errorf("it ends as %s", f.Encode())
	}
}

// Older members drop the fields that they do not know, and must then still find a failure.
func TestARetryIsStoredAsAFailure(t *testing.T) {
	tree, _ := Decode(storedInFormat1)
	child, _ := tree.Find("0A_B")
	if err := child.Retry(); err != nil {
		t.Fatal(err)
	}
	record := tree.Encode()
	if older := strings.Replace(record, `,"retrying":true`, "", 1); older != storedInFormat1 {
		t.Errorf("an older member reads %s", older)
	}
	tree, _ = Decode(record)
	if call, _ := tree.Next(time.Time{}); call.URL != "http://q" || call.Rel != RelCompensate {
		t.Errorf("after a takeover the next call is %+v", call)
	}
}

func TestHarmless(t *testing.T) {
	for text, want := range map[string]string{
		"two \r\n\tlines": "two lines", "\x1b[2J\u202e\xff": "\ufffd[2J\ufffd\ufffd", strings.Repeat("é", 9): "éééééé...",
	} {
		if got := Harmless(text, 16); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestDamagedRecordsAreRefused(t *testing.T) {
	for _, record := range []string{
		"", "{}", `{"root":{"status":"Odd"}}`, `{"root":{"status":"Active","steps":[{}]}}`,
		`{"root":{"status":"Active","steps":[{"participant":{"link":"<"}}]}}`,
	} {
		if _, err := Decode(record); err == nil {
			t.Errorf("%q was read", record)
		}
	}
}
