package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/child"
)

// minute is what a minute of the rules lasts here. Every window and wait shrinks alike, and a
// window still holds several scrapes, so the rules keep their logic. Their thresholds are shares
// and counts, never rates. promtool tests the true durations.
const minute = 3 * time.Second

// prometheus is a running server.
type prometheus struct {
	process *child.Process
	addr    string
	alerts  []string // the name of every rule that the login example can fire
}

// tool prefers the copy that scripts/install unpacks.
func tool(name string) string {
	if cache, err := os.UserCacheDir(); err == nil {
		if path, err := exec.LookPath(filepath.Join(cache, "cqlguard", "prometheus", "usr", "bin", name)); err == nil {
			return path
		}
	}
	return name
}

// checkRules tests the rules as they are shipped.
func checkRules(ctx context.Context, out io.Writer, shipped string) error {
	for _, args := range [][]string{{"check", "rules", "alerts.yml"}, {"test", "rules", "testdata/alerts_test.yml"}} {
		cmd := exec.CommandContext(ctx, tool("promtool"), args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = shipped, out, out
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("promtool %s rules: %w", args[0], err)
		}
	}
	return nil
}

func shorten(rules string) string {
	duration := regexp.MustCompile(`(\[|for: )(\d+)m\b`)
	return duration.ReplaceAllStringFunc(rules, func(match string) string {
		parts := duration.FindStringSubmatch(match)
		minutes, _ := strconv.Atoi(parts[2]) // the pattern admits only digits
		return fmt.Sprintf("%s%ds", parts[1], minutes*int(minute.Seconds()))
	})
}

// startPrometheus scrapes targets, which has an address for each job.
func startPrometheus(ctx context.Context, dir, shipped string, targets map[string]string) (*prometheus, error) {
	rules, err := os.ReadFile(filepath.Join(shipped, "alerts.yml"))
	if err != nil {
		return nil, err
	}
	config := "global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [alerts.yml]\nscrape_configs:\n"
	for job, addr := range targets {
		config += fmt.Sprintf("- {job_name: %s, static_configs: [{targets: [%q]}]}\n", job, addr)
	}
	for name, text := range map[string]string{"alerts.yml": shorten(string(rules)), "prometheus.yml": config} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	addr, err := child.FreeAddr()
	if err != nil {
		return nil, err
	}
	p := &prometheus{addr: addr}
	for _, match := range regexp.MustCompile(`- alert: Cqlguard(\w+)`).FindAllStringSubmatch(string(rules), -1) {
		// The login example runs no sagas, so their alerts are left to promtool.
		if !strings.HasPrefix(match[1], "Saga") {
			p.alerts = append(p.alerts, match[1])
		}
	}
	cmd := exec.Command(tool("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+p.addr, "--log.level=error")
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	if p.process, err = child.Spawn(cmd); err != nil {
		return nil, fmt.Errorf("start Prometheus, which scripts/install can install: %w", err)
	}
	if err := awaitOK(ctx, "http://"+p.addr+"/-/ready"); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *prometheus) close() {
	_ = p.process.Signal(syscall.SIGTERM) // fails only if it has exited
	<-p.process.Exited()
}

// series is one result of a query. Each of its values is a time and a number's text.
type series struct {
	Metric map[string]string
	Values [][2]any
}

// query evaluates expr now.
func (p *prometheus) query(ctx context.Context, expr string) ([]series, error) {
	return p.ask(ctx, "query", url.Values{"query": {expr}})
}

// queryRange evaluates expr at every second from since until now.
func (p *prometheus) queryRange(ctx context.Context, expr string, since time.Time) ([]series, error) {
	return p.ask(ctx, "query_range", url.Values{
		"query": {expr}, "step": {"1"}, "start": {fmt.Sprint(since.Unix())}, "end": {fmt.Sprint(time.Now().Unix())},
	})
}

func (p *prometheus) ask(ctx context.Context, endpoint string, params url.Values) ([]series, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.addr+"/api/v1/"+endpoint+"?"+params.Encode(), nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []series }
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return nil, fmt.Errorf("read the answer to %s: %w", params.Get("query"), err)
	}
	if answer.Error != "" {
		return nil, fmt.Errorf("%s: %s", params.Get("query"), answer.Error)
	}
	return answer.Data.Result, nil
}
