package suite

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cqlguard/cqlguard/integration/internal/child"
	"github.com/cqlguard/cqlguard/integration/internal/loginapp"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
)

// TestLoginExample runs the example's binary as two servers, of three processes and
// of one, behind HAProxy with the settings that docker-compose.yml gives it.
func TestLoginExample(t *testing.T) {
	r := use(t, oneDC)
	site := startLoginSite(t, r)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"an account works in every process", site.accountWorksEverywhere},
		{"racing guesses lock the account", site.racingGuessesLockTheAccount},
		{"guesses at many accounts lock the address", site.sprayingLocksTheAddress},
		{"a sign-up whose reply is lost", site.signUpSurvivesALostReply},
		{"a silent node", site.silentNodeFailsNoLogin},
		{"an outage", site.outageIsUnreadyButAlive},
		{"a sibling that cannot connect", site.unconnectedSiblingTakesNoRequest},
		{"a frozen sibling", site.frozenSiblingTakesTheServerOut},
		{"a server drains", site.drainingFailsNoRequest},
		{"a request outlasts the shutdown", site.shutdownWaitsForARequest},
	} {
		if !t.Run(step.name, step.run) {
			return // each builds on the one before
		}
	}
}

const (
	loginFront    = "127.0.8.100:8080"
	loginWeb1     = "127.0.8.1:8080"
	loginWeb2     = "127.0.8.2:8080"
	loginPassword = "open-sesame"
)

type loginSite struct {
	*rig
	app       loginapp.App
	group     string           // web1's
	processes []*child.Process // web1's three, then web2's
}

func loginAdmin(process int) string { return fmt.Sprintf("127.0.8.%d:8081", 10+process) }

func startLoginSite(t *testing.T, r *rig) *loginSite {
	app, err := loginapp.Build(t.Context(), t.TempDir())
	must(t, err)
	space := r.name("login")
	must(t, r.CreateKeyspace(t.Context(), space, map[string]int{localDC: 3}))
	url := fmt.Sprintf("cassandra://%s/%s?timeout=3s", strings.Join(r.Hosts(), ","), space)
	for range 2 { // as on each "docker compose up"
		must(t, app.CreateTables(t.Context(), url))
	}

	site := &loginSite{rig: r, app: app, group: t.TempDir()}
	for i := range 4 {
		flags := []string{"-listen", loginWeb1, "-group", site.group}
		if i == 3 {
			flags = []string{"-listen", loginWeb2, "-drain", "0"}
		}
		// Linux gives HAProxy's own connections the source 127.0.0.1.
		p, err := app.Start(url, t.Output(), append(flags, "-admin", loginAdmin(i), "-proxy", "127.0.0.1/32")...)
		must(t, err)
		t.Cleanup(p.Kill)
		site.processes = append(site.processes, p)
	}
	site.awaitStatus(t, http.StatusOK, 0, 1, 2, 3)

	path, _ := exec.LookPath("haproxy") // only root has sbin on its PATH
	haproxy := exec.Command(cmp.Or(path, "/usr/sbin/haproxy"), "-db", "-f", filepath.Join(app.Source, "haproxy.cfg"))
	haproxy.Env = append(os.Environ(), "BIND="+loginFront, "WEB1="+loginWeb1, "WEB2="+loginWeb2)
	haproxy.Stderr = t.Output()
	p, err := child.Spawn(haproxy)
	must(t, err)
	t.Cleanup(p.Kill)
	eventually(t, "HAProxy serves", func() bool { return visitor(0).get(t.Context(), loginFront+"/readyz", "").status == http.StatusOK })
	return site
}

func (s *loginSite) awaitStatus(t *testing.T, want int, processes ...int) {
	t.Helper()
	for _, i := range processes {
		eventually(t, fmt.Sprintf("process %d answers %d", i, want), func() bool {
			return visitor(0).get(t.Context(), loginAdmin(i)+"/status", "").status == want
		})
	}
}

// profilesServed reads from a process's metrics how often it has answered GET /me.
func (s *loginSite) profilesServed(t *testing.T, process int) int {
	t.Helper()
	metrics := visitor(0).get(t.Context(), loginAdmin(process)+"/metrics", "").want(t, http.StatusOK)
	match := regexp.MustCompile(`(?m)^login_requests_total\{.*route="GET /me",status="200"\} (\d+)$`).FindStringSubmatch(metrics)
	if match == nil {
		return 0
	}
	n, err := strconv.Atoi(match[1])
	must(t, err)
	return n
}

func (s *loginSite) accountWorksEverywhere(t *testing.T) {
	ctx, ada := t.Context(), visitor(1)
	ada.post(ctx, "/signup", "ada", loginPassword).want(t, http.StatusCreated)
	ada.post(ctx, "/signup", "Ada", "another-password").want(t, http.StatusConflict)
	ada.post(ctx, "/login", "ada", "another-password").want(t, http.StatusUnauthorized)
	token := ada.post(ctx, "/login", "ada", loginPassword).want(t, http.StatusOK)

	requests, total := 0, 0
	for i := range s.processes {
		eventually(t, fmt.Sprintf("process %d serves", i), func() bool {
			if name := ada.get(ctx, loginFront+"/me", token).want(t, http.StatusOK); name != "ada" {
				t.Fatalf("the token is that of %q", name)
			}
			requests++
			return s.profilesServed(t, i) > 0
		})
	}
	for i := range s.processes {
		total += s.profilesServed(t, i)
		if metrics := ada.get(ctx, loginAdmin(i)+"/metrics", "").body; !strings.Contains(metrics, "db_client_operation_duration_seconds_count{") {
			t.Errorf("process %d has no metrics of its session:\n%s", i, metrics)
		}
	}
	if total != requests {
		t.Errorf("the metrics count %d requests of %d", total, requests)
	}
	for _, private := range []string{"/status", "/metrics", "/livez"} {
		ada.get(ctx, loginFront+private, "").want(t, http.StatusNotFound)
	}

	ada.send(ctx, http.MethodPost, loginFront+"/logout", nil, "Authorization", "Bearer "+token).want(t, http.StatusOK)
	ada.get(ctx, loginFront+"/me", token).want(t, http.StatusUnauthorized)
}

func (s *loginSite) racingGuessesLockTheAccount(t *testing.T) {
	ctx := t.Context()
	visitor(2).post(ctx, "/signup", "bob", loginPassword).want(t, http.StatusCreated)
	var checked atomic.Int64
	guess := func(v visitor) {
		switch reply := v.post(ctx, "/login", "bob", "wrong-guess"); reply.status {
		case http.StatusUnauthorized:
			checked.Add(1)
		case http.StatusTooManyRequests:
		default:
			t.Errorf("a guess got %+v", reply)
		}
	}
	var racers sync.WaitGroup
	for v := range visitor(20) {
		racers.Go(func() { guess(100 + v) })
	}
	racers.Wait()
	for v := range visitor(5) { // for what the racers left
		guess(100 + v)
	}
	if n := checked.Load(); n != 5 {
		t.Errorf("%d guesses were checked, want 5", n)
	}

	reply := visitor(2).post(ctx, "/login", "bob", loginPassword)
	reply.want(t, http.StatusTooManyRequests)
	if wait, _ := strconv.Atoi(reply.retryAfter); wait < 14*60 || wait > 16*60 {
		t.Errorf("Retry-After is %q, want about 15 minutes", reply.retryAfter)
	}
}

func (s *loginSite) sprayingLocksTheAddress(t *testing.T) {
	ctx, sprayer := t.Context(), visitor(3)
	guess := func(n int) loginReply {
		form := strings.NewReader(fmt.Sprintf("name=user%d&password=wrong-guess", n))
		return sprayer.send(ctx, http.MethodPost, loginFront+"/login", form, "X-Forwarded-For", fmt.Sprintf("127.0.7.%d", n))
	}
	for n := range 19 {
		guess(n).want(t, http.StatusUnauthorized)
	}
	sprayer.post(ctx, "/login", "ada", loginPassword).want(t, http.StatusOK) // neither counts nor clears
	guess(19).want(t, http.StatusUnauthorized)
	guess(20).want(t, http.StatusTooManyRequests)
	visitor(4).post(ctx, "/login", "ada", loginPassword).want(t, http.StatusOK)
}

func (s *loginSite) signUpSurvivesALostReply(t *testing.T) {
	var inserts atomic.Int64
	s.each(func(p *proxy.Proxy) {
		p.DropReplies(func(r proxy.Request) bool {
			return bytes.Contains(r.Body, []byte("$argon2id$")) && inserts.Add(1) > 0
		})
	})
	defer s.heal(t)
	visitor(5).post(t.Context(), "/signup", "cyd", loginPassword).want(t, http.StatusCreated)
	if n := inserts.Load(); n != 1 {
		t.Errorf("the insert was sent %d times", n)
	}
	visitor(5).post(t.Context(), "/login", "cyd", loginPassword).want(t, http.StatusOK)
}

func (s *loginSite) silentNodeFailsNoLogin(t *testing.T) {
	s.Nodes()[0].Proxy().BlackHole()
	defer s.heal(t)
	for range 12 {
		visitor(6).post(t.Context(), "/login", "ada", loginPassword).want(t, http.StatusOK)
	}
}

func (s *loginSite) outageIsUnreadyButAlive(t *testing.T) {
	ctx, ada := t.Context(), visitor(7)
	s.each((*proxy.Proxy).Cut)
	s.awaitStatus(t, http.StatusServiceUnavailable, 0, 1, 2, 3)
	form := strings.NewReader("name=ada&password=" + loginPassword)
	if body := ada.send(ctx, http.MethodPost, loginWeb1+"/login", form).want(t, http.StatusServiceUnavailable); body != "try again later" {
		t.Errorf("the client is told %q", body)
	}
	ada.get(ctx, loginWeb1+"/readyz", "").want(t, http.StatusServiceUnavailable)
	for i := range s.processes {
		ada.get(ctx, loginAdmin(i)+"/livez", "").want(t, http.StatusOK)
	}

	s.heal(t)
	s.awaitStatus(t, http.StatusOK, 0, 1, 2, 3)
	eventually(t, "logins work again", func() bool { return ada.post(ctx, "/login", "ada", loginPassword).status == http.StatusOK })
}

func (s *loginSite) unconnectedSiblingTakesNoRequest(t *testing.T) {
	ctx, ada := t.Context(), visitor(10)
	token := ada.post(ctx, "/login", "ada", loginPassword).want(t, http.StatusOK)
	url := "cassandra://" + s.Hosts()[0] + "/misspelt"
	p, err := s.app.Start(url, t.Output(), "-listen", loginWeb1, "-group", s.group, "-admin", loginAdmin(4))
	must(t, err)
	defer p.Kill()
	s.awaitStatus(t, http.StatusOK, 4) // the group's verdict
	for range 60 {
		ada.get(ctx, loginWeb1+"/me", token).want(t, http.StatusOK)
	}
	must(t, p.Signal(syscall.SIGTERM))
	must(t, p.Wait())
}

func (s *loginSite) frozenSiblingTakesTheServerOut(t *testing.T) {
	must(t, s.processes[0].Signal(syscall.SIGSTOP))
	s.awaitStatus(t, http.StatusServiceUnavailable, 1, 2)
	visitor(0).get(t.Context(), loginWeb2+"/readyz", "").want(t, http.StatusOK)
	s.processes[0].Kill()
	s.awaitStatus(t, http.StatusOK, 1, 2)
}

func (s *loginSite) drainingFailsNoRequest(t *testing.T) {
	ada := visitor(8)
	token := ada.post(t.Context(), "/login", "ada", loginPassword).want(t, http.StatusOK)
	traffic := startLoad(t, func(ctx context.Context, _, _ int) error {
		if reply := ada.get(ctx, loginFront+"/me", token); reply.status != http.StatusOK {
			return fmt.Errorf("got %+v", reply)
		}
		return nil
	})
	before := s.profilesServed(t, 1)
	eventually(t, "web1 is in rotation", func() bool { return s.profilesServed(t, 1) > before })

	for _, p := range s.processes[1:3] {
		must(t, p.Signal(syscall.SIGTERM))
	}
	eventually(t, "web1 says that it drains", func() bool {
		return ada.get(t.Context(), loginWeb1+"/readyz", "").status == http.StatusServiceUnavailable
	})
	ada.get(t.Context(), loginWeb1+"/me", token).want(t, http.StatusOK)
	for _, p := range s.processes[1:3] {
		must(t, p.Wait())
	}
	traffic.advance(t, 10)
	traffic.wantNoFailure(t)
}

func (s *loginSite) shutdownWaitsForARequest(t *testing.T) {
	// The server says "continue" once the handler reads the body, which is then held back.
	handling := make(chan struct{})
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got100Continue: func() { close(handling) }})
	body, form := io.Pipe()
	defer form.Close()
	replies := make(chan loginReply, 1)
	go func() {
		replies <- visitor(9).send(ctx, http.MethodPost, loginWeb2+"/login", body, "Expect", "100-continue")
	}()
	select {
	case <-handling:
	case reply := <-replies:
		t.Fatalf("got %+v before the body was sent", reply)
	}

	must(t, s.processes[3].Signal(syscall.SIGTERM))
	eventually(t, "it stops listening", func() bool { return visitor(0).get(t.Context(), loginWeb2+"/readyz", "").status == 0 })
	_, err := io.WriteString(form, "name=ada&password="+loginPassword)
	must(t, err)
	form.Close()
	(<-replies).want(t, http.StatusOK)
	must(t, s.processes[3].Wait())
}

// A visitor has a loopback address of its own, and connects anew for each request.
type visitor byte

// loginReply has the error for a body, and status 0, if there was no answer.
type loginReply struct {
	status           int
	body, retryAfter string
}

func (v visitor) get(ctx context.Context, url, token string) loginReply {
	return v.send(ctx, http.MethodGet, url, nil, "Authorization", "Bearer "+token)
}

func (v visitor) post(ctx context.Context, path, name, password string) loginReply {
	return v.send(ctx, http.MethodPost, loginFront+path, strings.NewReader("name="+name+"&password="+password))
}

// send takes headers as pairs of name and value.
func (v visitor) send(ctx context.Context, method, url string, form io.Reader, headers ...string) loginReply {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+url, form)
	if err != nil {
		return loginReply{body: err.Error()}
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 8, 0, byte(v))}}
	client := http.Client{
		Timeout:   waitTimeout,
		Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true, ExpectContinueTimeout: waitTimeout},
	}
	response, err := client.Do(request)
	if err != nil {
		return loginReply{body: err.Error()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return loginReply{body: err.Error()}
	}
	return loginReply{response.StatusCode, strings.TrimSpace(string(body)), response.Header.Get("Retry-After")}
}

// want checks the status, and returns the body.
func (r loginReply) want(t *testing.T, status int) string {
	t.Helper()
	if r.status != status {
		t.Fatalf("got %d %q, want %d", r.status, r.body, status)
	}
	return r.body
}
