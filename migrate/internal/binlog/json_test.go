package binlog

import "testing"

// CI has only MariaDB, whose JSON is text.
func TestJSONIsSpeltAsASelectGivesIt(t *testing.T) {
	for text, want := range map[string]string{
		`{"b":[1,2.50,null],"aa":{}}`:     `{"b": [1, 2.50, null], "aa": {}}`,
		`["a,b:c","\",","\\",1]`:          `["a,b:c", "\",", "\\", 1]`,
		`"\u003c\u0026\u2028 \\u003c"`:    "\"<&\u2028 \\\\u003c\"",
		`"\u0008\u000c\u0001\n\u001f é🐢"`: `"\b\f\u0001\n\u001f é🐢"`,
	} {
		if got := spellJSON(text); got != want {
			t.Errorf("%s became %s, want %s", text, got, want)
		}
	}
}
