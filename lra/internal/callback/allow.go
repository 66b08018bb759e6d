// Package callback calls participants, and only those on an allow-list.
package callback

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// AllowList says where callbacks may go. The zero value allows none.
type AllowList []rule

// A rule has a name or a network. An empty scheme or port matches any.
type rule struct {
	scheme, port string
	name         string // with a leading dot, any name under it
	network      netip.Prefix
}

// ParseAllowList reads entries of the forms host, host:port, *.domain and CIDR, each
// with or without a scheme.
func ParseAllowList(entries []string) (list AllowList, err error) {
	for _, entry := range entries {
		r, err := parseRule(strings.ToLower(strings.TrimSpace(entry)))
		if err != nil {
			return nil, fmt.Errorf("%.100q %w", entry, err)
		}
		list = append(list, r)
	}
	return list, nil
}

var hostName = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

func parseRule(entry string) (r rule, err error) {
	errForm := errors.New("is not of the form host, host:port, *.domain or 10.0.0.0/8, with http:// or https:// before it if you wish")
	if scheme, rest, ok := strings.Cut(entry, "://"); ok {
		if r.scheme, entry = scheme, strings.TrimSuffix(rest, "/"); defaultPort(scheme) == "" {
			return r, errForm
		}
	}
	if r.network, err = netip.ParsePrefix(entry); err == nil {
		return r, nil
	}
	if host, port, err := net.SplitHostPort(entry); err == nil {
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return r, errForm
		}
		entry, r.port = host, port
	}
	if addr, err := netip.ParseAddr(strings.Trim(entry, "[]")); err == nil {
		if addr = addr.Unmap(); forbidden(addr) {
			return r, errors.New("is a link-local, multicast or unspecified address, which is never called")
		}
		r.network = netip.PrefixFrom(addr, addr.BitLen())
		return r, nil
	}
	if !hostName.MatchString(entry) {
		return r, errForm
	}
	r.name = strings.TrimPrefix(entry, "*")
	return r, nil
}

func defaultPort(scheme string) string {
	return map[string]string{"http": "80", "https": "443"}[scheme]
}

func forbidden(addr netip.Addr) bool {
	return !addr.IsGlobalUnicast() && !addr.IsLoopback() || addr.Zone() != ""
}

// holds admits loopback only to a rule that names it, and not to 0.0.0.0/0.
func (r rule) holds(addr netip.Addr) bool {
	return r.network.Contains(addr) && addr.IsLoopback() == r.network.Addr().IsLoopback()
}

// An origin is where a URL leads.
type origin struct{ scheme, host, port string }

func originOf(u *url.URL) origin {
	o := origin{u.Scheme, strings.ToLower(u.Hostname()), u.Port()}
	if o.port == "" {
		o.port = defaultPort(o.scheme)
	}
	return o
}

func (r rule) admits(o origin) bool {
	if r.scheme != "" && r.scheme != o.scheme || r.port != "" && r.port != o.port {
		return false
	}
	if addr, err := netip.ParseAddr(o.host); err == nil {
		return !forbidden(addr.Unmap()) && r.holds(addr.Unmap())
	}
	return r.name == o.host || strings.HasPrefix(r.name, ".") && strings.HasSuffix(o.host, r.name)
}

// Check says why a URL may not be called. It quotes neither its path nor its query.
func (l AllowList) Check(target string) error {
	u, err := url.Parse(target)
	if err != nil || defaultPort(u.Scheme) == "" || u.Hostname() == "" || u.User != nil || strings.Contains(target, " ") {
		return errors.New("is not an http or https URL without a user name")
	}
	if !isASCII(u.Host) {
		return errors.New("has a host that is not ASCII: write it in Punycode")
	}
	o := originOf(u)
	if !slices.ContainsFunc(l, func(r rule) bool { return r.admits(o) }) {
		return fmt.Errorf("leads to %.100q, which is not among the allowed callbacks: add it to AllowCallbacks (-allow-callbacks)", u.Host)
	}
	return nil
}

// isASCII is needed because a letter such as U+0130 lowers to an allowed name, and is dialled as another.
func isASCII(host string) bool {
	return !strings.ContainsFunc(host, func(r rune) bool { return r > unicode.MaxASCII })
}

// checkDial checks the address that an allowed host has resolved to, which whoever
// controls the name can change at any time.
func (l AllowList) checkDial(host string, to netip.AddrPort) error {
	addr, port := to.Addr().Unmap(), strconv.Itoa(int(to.Port()))
	listed := func(r rule) bool { return r.holds(addr) && (r.port == "" || r.port == port) }
	if forbidden(addr) || addr.IsLoopback() && !strings.EqualFold(host, "localhost") && !slices.ContainsFunc(l, listed) {
		return fmt.Errorf("%s resolves to %s, which is not among the allowed callbacks", host, addr)
	}
	return nil
}
