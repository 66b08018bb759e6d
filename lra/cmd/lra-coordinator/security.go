package main

import (
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"unicode/utf8"
)

const maxFile = 1 << 20

// requireTokens returns nil if there is none. The operator's token is good for every route, and
// without one the client's guards the operator's routes too.
func requireTokens(operatorToken, clientToken string) func(*http.Request, bool) error {
	if operatorToken == "" && clientToken == "" {
		return nil
	}
	return func(r *http.Request, operator bool) error {
		has := func(token string) bool {
			return token != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+strings.TrimSpace(token))) == 1
		}
		if has(operatorToken) || has(clientToken) && (!operator || operatorToken == "") || !operator && clientToken == "" {
			return nil
		}
		return errors.New("wrong token")
	}
}

// serverTLS returns nil if neither file is named.
func serverTLS(certFile, keyFile string) (*tls.Config, error) {
	if certFile == "" && keyFile == "" {
		return nil, nil
	}
	if certFile == "" || keyFile == "" {
		return nil, errors.New("-tls-cert and -tls-key go together: give both")
	}
	cert, certErr := readText(certFile)
	key, keyErr := readText(keyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, fmt.Errorf("-tls-cert or -tls-key: %w", err)
	}
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err != nil {
		return nil, fmt.Errorf("-tls-cert and -tls-key must be a certificate and its key, in PEM: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, nil
}

// clientTLS trusts the authorities of a file beside the system's. It returns nil if none is named.
func clientTLS(caFile string) (*tls.Config, error) {
	if caFile == "" {
		return nil, nil
	}
	authorities, err := readText(caFile)
	if err != nil {
		return nil, fmt.Errorf("-tls-ca: %w", err)
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if !pool.AppendCertsFromPEM([]byte(authorities)) {
		return nil, errors.New("-tls-ca: the file has no certificate in PEM")
	}
	return &tls.Config{RootCAs: pool, MinVersion: tls.VersionTLS12}, nil
}

// readCredentials reads lines of an origin and a header's value. Its errors quote no line.
func readCredentials(file string) (map[string]string, error) {
	if file == "" {
		return nil, nil
	}
	text, err := readText(file)
	if err != nil {
		return nil, fmt.Errorf("-callback-credentials: %w", err)
	}
	credentials := map[string]string{}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		switch words := strings.Fields(line); {
		case len(words) == 0 || strings.HasPrefix(words[0], "#"):
		case len(words) < 2 || !strings.Contains(words[0], "://"):
			return nil, fmt.Errorf("-callback-credentials: line %d is not like: https://billing.example Bearer TOKEN", i+1)
		case credentials[words[0]] != "":
			return nil, fmt.Errorf("-callback-credentials: line %d has the origin of an earlier one: keep one", i+1)
		default:
			credentials[words[0]] = strings.Join(words[1:], " ")
		}
	}
	if len(credentials) == 0 {
		return nil, errors.New("-callback-credentials: the file has no line like: https://billing.example Bearer TOKEN")
	}
	return credentials, nil
}

func readText(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	switch {
	case err != nil:
		return "", err
	case len(text) > maxFile:
		return "", fmt.Errorf("%s has over 1 MiB: check that it is the right file", name)
	case !utf8.Valid(text) || strings.ContainsRune(string(text), 0):
		return "", fmt.Errorf("%s is not text in UTF-8: save it as that", name)
	}
	return strings.TrimPrefix(string(text), "\ufeff"), nil
}
