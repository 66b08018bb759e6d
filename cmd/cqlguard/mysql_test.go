package main

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
)

// mysqlUser has plan files, and a DSN at whose socket nothing listens.
type mysqlUser struct {
	t       *testing.T
	environ map[string]string
}

func newMySQLUser(t *testing.T) *mysqlUser {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"plan.yaml": "format: 1\ndatabase: shop\ntables:\n  users:\n",
		"tab.yaml":  "format: 1\ndatabase: shop\ntables:\n\tusers:\n",
		"dsn.txt":   "app:" + secret + "@tcp(db)/shop\n",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return &mysqlUser{t, map[string]string{"MYSQL_DSN": "app:" + secret + "@unix(absent.sock)/shop", "CASSANDRA_URL": secretURL}}
}

// run checks the exit code, the complaint and that no password shows, and returns the standard output.
func (u *mysqlUser) run(code int, args, complaint string) string {
	u.t.Helper()
	var out, errOut bytes.Buffer
	env := &cli.Env{Stdout: &out, Stderr: &errOut, Getenv: func(name string) string { return u.environ[name] }}
	got := env.Run(u.t.Context(), newRoot(env), strings.Fields("mysql "+args))
	if all := out.String() + errOut.String(); got != code || !strings.Contains(errOut.String(), complaint) || strings.Contains(all, secret) {
		u.t.Errorf("%s exited %d, want %d, %q and no password:\n%s", args, got, code, complaint, all)
	}
	return out.String()
}

func TestMySQLWrongUseExits2BeforeItConnects(t *testing.T) {
	u := newMySQLUser(t)
	const dsn, badDSN = "app:" + secret + "@tcp(db)/shop", "must name a database, and look like"
	for args, want := range map[string]string{
		"":                                   "name a command: cutover, plan, reads, reset, status, sync, verify",
		"verfy":                              "did you mean verify?",
		dsn:                                  "unknown command",
		"plan " + dsn:                        "no arguments",
		"plan -p" + secret:                   "unknown flag -p",
		"plan --mysql=":                      "no MySQL database is named",
		"sync":                               "use it as: cqlguard mysql sync PLAN",
		"sync " + dsn + " plan.yaml":         "use it as",
		"sync " + dsn:                        "cannot read the plan",
		"sync absent.yaml":                   "absent.yaml: no such file",
		"sync .":                             "is a directory",
		"sync tab.yaml":                      "line 4: YAML does not allow a tab",
		"sync dsn.txt":                       "line 1: expected lines",
		"sync plan.yaml --busy-threads 0":    "at least 1",
		"reads plan.yaml":                    "use it as",
		"reads " + dsn + " plan.yaml":        "mysql, shadow or cassandra",
		"status plan.yaml --metrics --json":  "choose one",
		"cutover plan.yaml --max-hold 3":     "not a duration",
		"cutover plan.yaml --max-hold 100ms": "at least 500ms",
		"verify plan.yaml --cassandra=":      "no cluster is named",

		"reset plan.yaml --cassandra cassandra://db":                   "names no keyspace",
		"plan --mysql app:" + secret:                                   badDSN,
		"plan --mysql app:" + secret + "@unix(absent.sock)/":           badDSN,
		"plan --mysql app:" + secret + "/x@unix(absent.sock)":          badDSN,
		"plan --mysql mysql://app:" + secret + "@db:3306/shop":         badDSN,
		"plan --mysql app@unix(absent.sock)/shop?tls=" + secret:        badDSN,
		"status plan.yaml --mysql app@unix(absent.sock)/shop?strict=1": badDSN,
	} {
		u.run(2, args, want)
	}
}

func TestMySQLThatIsDownExits1(t *testing.T) {
	u := newMySQLUser(t)
	for _, args := range []string{"plan", "sync plan.yaml", "status plan.yaml", "verify plan.yaml", "reads Shadow plan.yaml", "cutover plan.yaml", "reset plan.yaml"} {
		if out := u.run(1, args, "cannot connect to MySQL"); out != "" {
			t.Errorf("%s printed %q", args, out)
		}
		var document struct{ Error cli.Failure }
		if out := u.run(1, args+" --json", "absent.sock"); json.Unmarshal([]byte(out), &document) != nil || document.Error.Message == "" {
			t.Errorf("%s --json printed %q", args, out)
		}
	}
}

func TestMySQLHelpShowsNoPassword(t *testing.T) {
	u := newMySQLUser(t)
	if out := u.run(0, "sync --mysql "+u.environ["MYSQL_DSN"]+" --help", ""); !strings.Contains(out, "(default $MYSQL_DSN)") {
		t.Errorf("the help does not say where the DSN comes from:\n%s", out)
	}
}
