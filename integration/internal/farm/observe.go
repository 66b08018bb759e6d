package farm

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

const waitTimeout = time.Minute

// Balancer is a section of HAProxy's configuration.
type Balancer struct{ Name, Check, url string }

// Balancers lists the naive one, and then ours.
func Balancers() []Balancer {
	return []Balancer{
		{"naive", "a SELECT", "http://127.0.9.100:8001/"},
		{"ready", "health's Ready", "http://127.0.9.100:8002/"},
		{"agent", "health's agent", "http://127.0.9.100:8003/"},
	}
}

func ownAddr(process int) string { return fmt.Sprintf("127.0.9.%d:9090", 10+process) }

// OwnURL is where one process, counted from the victim, serves /livez and /status.
func OwnURL(process int) string { return "http://" + ownAddr(process) }

// Get fetches url on a new connection. Any status but 200 is an error.
func Get(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}

// Web1State is HAProxy's word for the victim's server, such as UP, DOWN or DRAIN.
func (f *Farm) Web1State(ctx context.Context, b Balancer) (string, error) {
	return f.state(ctx, b, "web1")
}

func (f *Farm) state(ctx context.Context, b Balancer, server string) (string, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Join(f.dir, "admin"))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := io.WriteString(conn, "show stat\n"); err != nil {
		return "", err
	}
	rows, err := csv.NewReader(conn).ReadAll()
	for _, row := range rows {
		if row[0] == b.Name && row[1] == server {
			state, _, _ := strings.Cut(row[slices.Index(rows[0], "status")], " ")
			return state, nil
		}
	}
	return "", errors.Join(err, fmt.Errorf("HAProxy does not list %s/%s", b.Name, server))
}

// await returns how long it took until check passed.
func await(ctx context.Context, check func(context.Context) error) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*waitTimeout) // so that the last check can say what is wrong
	defer cancel()
	for began := time.Now(); ; {
		err := check(ctx)
		if err == nil || time.Since(began) > waitTimeout || traffic.Sleep(ctx, 100*time.Millisecond) != nil {
			return time.Since(began), err
		}
	}
}

func (f *Farm) allUp(ctx context.Context) error {
	for _, b := range Balancers() {
		for _, server := range []string{"web1", "web2"} {
			if state, err := f.state(ctx, b, server); state != "UP" {
				return errors.Join(err, fmt.Errorf("%s/%s is %s", b.Name, server, state))
			}
		}
	}
	return nil
}

// awaitStart does not trust HAProxy alone, which starts with every server up.
func (f *Farm) awaitStart(ctx context.Context) error {
	wellSince := time.Now()
	_, err := await(ctx, func(ctx context.Context) error {
		errs := []error{f.allUp(ctx)}
		for i := range servers * processes {
			errs = append(errs, Get(ctx, OwnURL(i)+"/status"))
		}
		if err := errors.Join(errs...); err != nil {
			wellSince = time.Now()
			return err
		}
		if time.Since(wellSince) < 1500*time.Millisecond {
			return errors.New("the servers have not stayed up")
		}
		return nil
	})
	return err
}
