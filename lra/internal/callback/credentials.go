package callback

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode"
)

// Credentials holds the Authorization header for each origin. Whoever joins an action chooses the
// URL, so a credential for a host alone could be drawn to another port, or sent without TLS.
type Credentials map[origin]string

// ParseCredentials reads headers by their origins, which l must allow. Its errors quote no header.
func (l AllowList) ParseCredentials(headers map[string]string) (Credentials, error) {
	credentials := make(Credentials, len(headers))
	for key, header := range headers {
		u, err := url.Parse(key)
		if err != nil || defaultPort(u.Scheme) == "" || u.Hostname() == "" || u.User != nil || len(u.Path) > 1 || strings.ContainsAny(key, "*?#") {
			return nil, errors.New("an origin is not like https://host or https://host:8443, with no path or wildcard")
		}
		header = strings.TrimSpace(header)
		switch err := l.Check(key); {
		case err != nil:
			return nil, fmt.Errorf("an origin %w", err)
		case header == "" || strings.ContainsFunc(header, func(r rune) bool { return r < ' ' || r >= unicode.MaxASCII }):
			return nil, fmt.Errorf(`the value for %s must be one line of ASCII, such as "Bearer TOKEN"`, key)
		case credentials[originOf(u)] != "":
			return nil, fmt.Errorf("%s is there twice: keep one", key)
		}
		credentials[originOf(u)] = header
	}
	return credentials, nil
}

// redact keeps a credential that a participant quotes from being stored and shown. A very short
// one is left, since it could be part of a status.
func redact(body, credential string) string {
	secret := credential[strings.LastIndexByte(credential, ' ')+1:]
	if len(secret) < 6 {
		return body
	}
	return strings.ReplaceAll(body, secret, "[credential]")
}
