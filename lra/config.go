package lra

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/lra/internal/callback"
	"github.com/cqlguard/cqlguard/lra/internal/saga"
)

// Config describes a [Coordinator]. It needs URL or MemberURL, and AllowCallbacks
// before any participant can join. Every other zero value is a safe default.
type Config struct {
	// Group names the coordinators that share their actions: up to 64 letters,
	// digits and any of "._-". The default is "default".
	Group string
	// URL is where clients reach the group, such as its load balancer. It begins
	// every action's id, followed by /lra-coordinator. The default is MemberURL,
	// with which an id stops working when the member that made it dies.
	URL string
	// MemberURL is where the other members reach this one's handler. The default is
	// URL, which is right only for a member that is alone.
	MemberURL string
	// SpanDCs lets the members run in several datacenters, at the price of several
	// round trips between them for each change. Otherwise the group is pinned to
	// the session's LocalDC. The first member fixes this permanently.
	SpanDCs bool

	// AllowCallbacks lists where participants may be called: "host", "host:port",
	// "*.domain" or a network such as "10.0.0.0/8", each with or without a scheme.
	// A URL must match as it is written: a name is not allowed by its address.
	AllowCallbacks []string
	// CallbackCredentials holds the Authorization header for the callbacks to an origin, as in
	// {"https://billing.example": "Bearer TOKEN"}. Scheme, host and port must all match.
	CallbackCredentials map[string]string
	// StrictAnswers takes a participant's 200 for no answer unless its body is empty or a status,
	// since it may be a proxy's maintenance page. Without it, such a 200 counts and draws a warning.
	StrictAnswers bool
	// CallTimeout bounds one call to a participant. The default is 5 s.
	CallTimeout time.Duration
	// TLS is for calls to participants and to other members. Nil trusts the system's authorities.
	TLS *tls.Config
	// Authorize, if set, is asked about each request, which an error refuses with
	// 403. operator is true for those that list, show, retry, resolve or remove
	// others' actions. The rest start an action, or need its id, which cannot be guessed.
	Authorize func(r *http.Request, operator bool) error
	// MaxActions bounds the top-level actions that are pending or failed. Past it a
	// start gets 429. Give every member the same. The default is 65,536.
	MaxActions int

	// Logger records changes in the group, actions that fail, and what operators do.
	// Nil disables logging.
	Logger *zap.Logger
}

// settings is a Config that has been checked, with its defaults filled in.
type settings struct {
	Config
	base, memberBase *url.URL // both end in saga.BasePath
	allowed          callback.AllowList
	credentials      callback.Credentials
}

var groupName = regexp.MustCompile(`^[\w.-]{1,64}$`)

func (c Config) withDefaults() (s settings, err error) {
	c.Group, c.Logger = cmp.Or(c.Group, "default"), cmp.Or(c.Logger, zap.NewNop())
	c.CallTimeout, c.MaxActions = cmp.Or(c.CallTimeout, 5*time.Second), cmp.Or(c.MaxActions, 1<<16)
	switch {
	case !groupName.MatchString(c.Group):
		return s, fmt.Errorf(`Config.Group (-group) is %.100q: use up to 64 letters, digits and any of "._-"`, c.Group)
	case c.CallTimeout < 0 || c.MaxActions < 0:
		return s, errors.New("Config.CallTimeout and Config.MaxActions cannot be negative: leave them zero for the defaults")
	}
	s.Config = c
	if s.base, err = parseBase(cmp.Or(c.URL, c.MemberURL)); err != nil {
		return s, fmt.Errorf("Config.URL (-advertise) %w", err)
	}
	if s.memberBase, err = parseBase(cmp.Or(c.MemberURL, c.URL)); err != nil {
		return s, fmt.Errorf("Config.MemberURL (-member-url) %w", err)
	}
	if s.allowed, err = callback.ParseAllowList(c.AllowCallbacks); err != nil {
		return s, fmt.Errorf("in Config.AllowCallbacks (-allow-callbacks), %w", err)
	}
	if s.credentials, err = s.allowed.ParseCredentials(c.CallbackCredentials); err != nil {
		return s, fmt.Errorf("in Config.CallbackCredentials (-callback-credentials), %w", err)
	}
	return s, nil
}

// parseBase takes a coordinator's URL with or without its last segment.
func parseBase(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(raw, "?#") {
		return nil, errors.New("must be like http://host:8080, with no user name or query")
	}
	u.Path, u.RawPath = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), saga.BasePath)+saga.BasePath, ""
	if path.Clean(u.Path) != u.Path || strings.Contains(u.Path, saga.BasePath+"/") {
		return nil, errors.New(`must have a plain path, with no "//", "." or "..", and ` + saga.BasePath + " only at its end")
	}
	return u, nil
}
