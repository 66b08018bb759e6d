package suite

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/child"
	"github.com/cqlguard/cqlguard/lra"
)

func TestAnOperatorMendsSagasAcrossATakeover(t *testing.T) {
	command, r := buildCommand(t), use(t, oneDC)
	t.Setenv("LRA_OPERATOR_TOKEN", "operator-secret")
	g := newSagaGroup(t, r, 1)
	t.Setenv("LRA_URL", g.balancer.URL)
	saga := func(code int, args ...string) string {
		t.Helper()
		stdout, _ := command.run(t, "", code, append([]string{"saga"}, args...)...)
		return stdout
	}
	var refundCode atomic.Int64
	refundCode.Store(http.StatusConflict)
	billing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/ledger") {
			http.Error(w, "the ledger is \x1b[31mclosed", http.StatusServiceUnavailable)
		} else if code := int(refundCode.Load()); code != http.StatusOK {
			http.Error(w, "FailedToCompensate", code)
		}
	}))
	defer billing.Close()
	cancelled := func(name string) string {
		id, err := g.client.Start(t.Context(), lra.StartOptions{Name: name, TimeLimit: time.Hour})
		must(t, err)
		g.want(http.StatusOK, http.MethodPut, id, "<"+billing.URL+"/"+name+">; rel=compensate")
		g.want(http.StatusOK, http.MethodPut, id+"/cancel", "")
		return id
	}
	failed, stuck := cancelled("refund"), cancelled("ledger")
	g.want(http.StatusForbidden, http.MethodPut, failed+"/retry", "")

	g.add()
	g.oldest().Kill()
	wantPhrases(t, saga(0, "list", "--failed"), path.Base(failed), "refund", "1 action.")
	wantPhrases(t, saga(0, "list", "--stuck", "--name", "led*"), path.Base(stuck), "1 action.")
	wantPhrases(t, saga(0, "show", failed), billing.URL+"/refund", "409 FailedToCompensate")
	wantPhrases(t, saga(0, "show", stuck), "503 the ledger is \ufffd[31mclosed", "Next try")
	wantPhrases(t, g.want(http.StatusOK, http.MethodGet, g.balancer.URL+"/metrics", ""), `status="FailedToCancel"} 1`, "cqlguard_lra_stuck_actions{group=\""+g.options.Group+"\"} 1")

	refundCode.Store(http.StatusGone)
	wantPhrases(t, saga(1, "retry", failed), "FailedToCancel", "410")
	refundCode.Store(http.StatusOK)
	wantPhrases(t, saga(0, "retry", failed), "Cancelled")
	wantPhrases(t, saga(0, "resolve", stuck, "--reason", "booked by hand"), "Cancelled")
	wantPhrases(t, saga(0, "list"), "0 actions.")
	log := g.inTurns[0].Log()
	if wantPhrases(t, log, "listed actions", "shown an action", "retry an action", "booked by hand"); strings.Contains(log, "operator-secret") {
		t.Errorf("the log has the token:\n%s", log)
	}
}

type memberStatus struct {
	Shards, Members   int
	UnreachableReason string `json:"unreachable_reason"`
}

// statusAt returns the zero value if nothing answers.
func statusAt(t *testing.T, client *http.Client, base string) (status memberStatus) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, base+"/status", nil)
	must(t, err)
	if response, err := client.Do(request); err == nil {
		defer response.Body.Close()
		must(t, json.NewDecoder(response.Body).Decode(&status))
	}
	return status
}

func TestAMemberThatCannotBeReachedLeavesItsShardsToItsPeers(t *testing.T) {
	g := newSagaGroup(t, use(t, oneDC), 1)
	silent, err := net.Listen("tcp", "127.0.0.1:0") // takes connections, and never answers
	must(t, err)
	defer silent.Close()
	g.options.Flags = []string{"-member-url", "http://" + silent.Addr().String()}
	g.add()
	right, wrong := g.inTurns[0], g.inTurns[1]
	eventually(t, "the member says why it gives up its shards", func() bool {
		return strings.Contains(statusAt(t, g.balancer.Client(), "http://"+wrong.Addr()).UnreachableReason, silent.Addr().String())
	})
	eventually(t, "its peer serves them all", func() bool { return statusAt(t, g.balancer.Client(), "http://"+right.Addr()).Shards == 16 })
	wantPhrases(t, wrong.Log(), "cannot reach its -member-url")
	for range 4 {
		g.want(http.StatusOK, http.MethodPut, g.want(http.StatusCreated, http.MethodPost, g.balancer.URL+"/lra-coordinator/start", "")+"/close", "")
	}
}

func TestAGroupWithTLSTokensAndCredentials(t *testing.T) {
	g := newSagaGroup(t, use(t, oneDC), 0)
	t.Setenv("LRA_CLIENT_TOKEN", "client-secret")
	participant := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer billing-secret" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer participant.Close()
	save := func(content []byte) string {
		name := filepath.Join(t.TempDir(), "file")
		must(t, os.WriteFile(name, content, 0o600))
		return name
	}
	key, err := x509.MarshalPKCS8PrivateKey(participant.TLS.Certificates[0].PrivateKey)
	must(t, err)
	cert := save(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: participant.Certificate().Raw}))

	var clients [2]*lra.Client
	for i := range clients {
		free, err := child.FreeAddr()
		must(t, err)
		address := "127.0.0.1" + free[strings.LastIndexByte(free, ':'):] // which the certificate is for
		cmd := exec.Command(g.program.Path(), "-cassandra", g.options.Cassandra, "-create-tables", "-group", g.options.Group, "-listen", address,
			"-allow-callbacks", "127.0.0.1", "-callback-credentials", save([]byte(participant.URL+" Bearer billing-secret\r\n")),
			"-tls-cert", cert, "-tls-ca", cert, "-tls-key", save(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
		cmd.Stderr = t.Output()
		member, err := child.Spawn(cmd)
		must(t, err)
		defer member.Kill()
		clients[i] = &lra.Client{URL: "https://" + address, HTTP: participant.Client(), Token: "client-secret"}
		eventually(t, "the member has its shards", func() bool { return statusAt(t, participant.Client(), clients[i].URL).Shards == 16/(i+1) })
	}

	id, err := clients[0].Start(t.Context(), lra.StartOptions{TimeLimit: time.Minute})
	must(t, err)
	must(t, clients[1].Join(t.Context(), id, &lra.Participant{URL: participant.URL, Compensate: func(context.Context, string, string) error { return nil }}, ""))
	stranger := *clients[1]
	stranger.Token = ""
	if _, err := stranger.Cancel(t.Context(), id); err == nil || !strings.Contains(err.Error(), "403") {
		t.Errorf("a call without the token gave %v", err)
	}
	if status, err := clients[1].Cancel(t.Context(), id); status != lra.Cancelled || !strings.HasPrefix(id, "https://") {
		t.Errorf("%s ended as %s, with %v", id, status, err)
	}
}
