package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/testutil"
)

const day = 24 * time.Hour

// selfSigned returns a certificate for the name db, and a file that holds it and its key.
func selfSigned(t *testing.T, age, left time.Duration) (cert tls.Certificate, file string) {
	public, private, err := ed25519.GenerateKey(nil)
	testutil.Must(t, err)
	now := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC) // where the fake clock starts
	template := &x509.Certificate{NotBefore: now.Add(-age), NotAfter: now.Add(left), DNSNames: []string{"db"}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	testutil.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	testutil.Must(t, err)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	file = filepath.Join(t.TempDir(), "db.pem")
	testutil.Must(t, os.WriteFile(file, both, 0o600))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, file
}

func TestDoctorWatchesTheClientCertificate(t *testing.T) {
	const warning = "WARNING tls: the client certificate"
	for name, tc := range map[string]struct {
		age, left time.Duration
		want      []string
	}{
		"new":           {day, 364 * day, []string{"0 faults, 0 warnings"}},
		"renewed daily": {time.Hour, day, []string{"0 faults, 0 warnings"}},
		"expiring":      {355 * day, 10 * day, []string{warning, "expires at 2000-01-11", "0 faults, 1 warning"}},
		"expired":       {365 * day, -day, []string{warning, "expired at 1999-12-31", "0 faults, 1 warning"}},
	} {
		t.Run(name, func(t *testing.T) {
			server, ca := selfSigned(t, day, 364*day)
			_, client := selfSigned(t, tc.age, tc.left)
			cfg := oneDC(3, 3)
			cfg.TLS = &tls.Config{Certificates: []tls.Certificate{server}, ClientAuth: tls.RequireAnyClientCert}
			inWorld(t, cfg, func(w *world) {
				w.url += "&" + url.Values{"ca": {ca}, "cert": {client}, "key": {client}, "servername": {"db"}}.Encode()
				out, _ := w.run(0, "doctor")
				w.want(out, tc.want...)
			})
		})
	}
}
