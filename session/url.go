package session

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/cqlguard/cqlguard/internal/address"
	"github.com/cqlguard/cqlguard/internal/cql"
)

// ParseURL reads a Config from
//
//	cassandra://user:password@host1,host2:9042/keyspace?dc=ORD
//
// of which only the scheme and a host are required. The last host's port also
// serves those that have none. The parameters are:
//
//	dc           Config.LocalDC
//	rack         Config.LocalRack
//	failover     Config.Failover.DCs, separated by commas
//	timeout      Config.Timeout, such as 500ms
//	consistency  Config.Consistency, such as LOCAL_ONE
//	serial       Config.SerialConsistency: LOCAL_SERIAL or SERIAL
//	gocqlvalues  Config.GocqlValues
//	lazy         Config.Lazy
//	discover     false sets Config.ContactsOnly
//	tls          true turns TLS on, as does any of the following
//	ca           a PEM file of the authorities to trust, in place of the system's
//	cert, key    PEM files of a client certificate
//	servername   the name that the nodes' certificates hold
//
// Its errors never quote the URL, which may hold a password.
func ParseURL(rawURL string) (Config, error) {
	var cfg Config
	if err := cfg.readURL(strings.TrimSpace(rawURL)); err != nil {
		return Config{}, fmt.Errorf("session: bad URL: %w", err)
	}
	return cfg, nil
}

// readURL splits by hand, because net/url refuses a list of hosts with ports and
// quotes the password when it does.
func (c *Config) readURL(rawURL string) error {
	scheme, rest, found := strings.Cut(rawURL, "://")
	if !found || !strings.EqualFold(scheme, "cassandra") {
		return errors.New("it must start with cassandra://, as in cassandra://host:9042/keyspace?dc=name")
	}
	if at := strings.LastIndex(rest, "@"); at >= 0 {
		if err := c.readLogin(rest[:at]); err != nil {
			return err
		}
		rest = rest[at+1:]
	}
	rest, query, _ := strings.Cut(rest, "?")
	hosts, keyspace, _ := strings.Cut(rest, "/")

	contacts, err := address.ParseContacts([]string{strings.ReplaceAll(hosts, "%25", "%")})
	if err != nil { // which quotes the host, and that is the password when the @ is missing
		return errors.New("the hosts must be names or addresses, separated by commas, each with an optional :port from 1 to 65535; a login ends with @")
	}
	for _, contact := range contacts {
		c.Hosts = append(c.Hosts, contact.String())
	}
	c.Port = contacts[len(contacts)-1].Port

	if c.Keyspace = strings.TrimSuffix(keyspace, "/"); c.Keyspace != "" && !cql.IsName(c.Keyspace) {
		return errors.New("the path must be one keyspace, of letters, digits and underscores")
	}
	typed, err := url.ParseQuery(query)
	if err != nil {
		return errors.New("the parameters must be name=value, separated by &, with any % written as %25")
	}
	params := make(url.Values)
	for name, values := range typed {
		name = strings.ToLower(name)
		params[name] = append(params[name], values...)
	}
	return c.readParams(params)
}

func (c *Config) readLogin(login string) error {
	username, password, _ := strings.Cut(login, ":")
	if _, tail, _ := strings.Cut(password, "?"); strings.ContainsAny(username, "/?") || strings.Contains(tail, "=") {
		return errors.New("it is unclear where the login ends: write @ as %40 in a parameter, and ? as %3F in a password")
	}
	var badName, badPassword error
	c.Username, badName = url.PathUnescape(username)
	c.Password, badPassword = url.PathUnescape(password)
	if badName != nil || badPassword != nil {
		return errors.New("the login has a bare %: write it as %25")
	}
	return nil
}

func (c *Config) readParams(params url.Values) error {
	secure, discover := false, true
	var ca, cert, key, serverName string
	text := func(into *string) func(string) error {
		return func(v string) error { *into = v; return nil }
	}
	flag := func(into *bool) func(string) error {
		return func(v string) (err error) {
			if *into, err = strconv.ParseBool(v); err != nil {
				return errors.New("use true or false")
			}
			return nil
		}
	}
	readers := map[string]func(string) error{
		"dc": text(&c.LocalDC), "rack": text(&c.LocalRack),
		"ca": text(&ca), "cert": text(&cert), "key": text(&key), "servername": text(&serverName),
		"lazy": flag(&c.Lazy), "tls": flag(&secure), "discover": flag(&discover), "gocqlvalues": flag(&c.GocqlValues),
		"consistency": func(v string) error { return c.Consistency.UnmarshalText([]byte(v)) },
		"serial": func(v string) error {
			if c.SerialConsistency.UnmarshalText([]byte(v)) != nil || !c.SerialConsistency.serial() {
				return errors.New("use LOCAL_SERIAL or SERIAL")
			}
			return nil
		},
		"failover": func(v string) error {
			c.Failover.DCs = strings.FieldsFunc(v, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
			return nil
		},
		"timeout": func(v string) (err error) {
			if c.Timeout, err = time.ParseDuration(v); err != nil || c.Timeout <= 0 {
				return errors.New("use a positive duration with its unit, such as 2s or 500ms")
			}
			return nil
		},
	}
	for _, name := range slices.Sorted(maps.Keys(params)) {
		read := readers[name]
		switch {
		case read == nil:
			if !cql.IsName(name) || params.Get(name) == "" {
				name = "..." // it is not name=value, so it may be a stray secret
			}
			return fmt.Errorf("unknown parameter %q: use %s", name, strings.Join(slices.Sorted(maps.Keys(readers)), ", "))
		case len(params[name]) > 1:
			return fmt.Errorf("parameter %s is given %d times: keep one", name, len(params[name]))
		}
		if err := read(params.Get(name)); err != nil {
			return fmt.Errorf("parameter %s: %w", name, err)
		}
	}
	c.ContactsOnly = !discover

	implied := ca+cert+key+serverName != ""
	if implied && params.Has("tls") && !secure {
		return errors.New("tls is false, but ca, cert, key or servername asks for it: drop one or the other")
	}
	var err error
	if secure || implied {
		c.TLS, err = loadTLS(ca, cert, key, serverName)
	}
	return err
}

func loadTLS(ca, cert, key, serverName string) (*tls.Config, error) {
	if strings.Contains(ca+cert+key, "-----BEGIN") { // an error from the file system would quote it
		return nil, errors.New("parameter ca, cert or key holds PEM text: give the file's name")
	}
	cfg := &tls.Config{ServerName: serverName}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return nil, fmt.Errorf("parameter ca: %w", err)
		}
		if cfg.RootCAs = x509.NewCertPool(); !cfg.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("parameter ca: %s holds no certificate: give a PEM file", ca)
		}
	}
	if cert+key != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("parameters cert and key must both name PEM files: %w", err)
		}
		cfg.Certificates = []tls.Certificate{pair}
	}
	return cfg, nil
}
