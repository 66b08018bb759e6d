package gocql_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/compat/gocql"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

// tlsFiles writes a certificate for ip that is its own authority, and its key.
func tlsFiles(t *testing.T, ip string) (certPath, keyPath string) {
	public, private, err := ed25519.GenerateKey(nil)
	testutil.Must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: ip}, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.ParseIP(ip)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	testutil.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	testutil.Must(t, err)
	certPath, keyPath = filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key")
	testutil.Must(t, os.WriteFile(certPath, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	testutil.Must(t, os.WriteFile(keyPath, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certPath, keyPath
}

func TestSslOptsVerifyAsInGocql(t *testing.T) {
	cert, key := tlsFiles(t, "127.0.1.1")
	stranger, _ := tlsFiles(t, "127.0.1.9")
	pair, err := tls.LoadX509KeyPair(cert, key)
	testutil.Must(t, err)
	skip := func() *tls.Config { return &tls.Config{InsecureSkipVerify: true} } //nolint:gosec // The rule under test.
	for name, tc := range map[string]struct {
		options  gocql.SslOptions
		mutual   bool
		connects bool
	}{
		"nothing set":            {connects: true},
		"a wrong CA, unverified": {options: gocql.SslOptions{CaPath: stranger}, connects: true},
		"a wrong CA, verified":   {options: gocql.SslOptions{CaPath: stranger, EnableHostVerification: true}},
		"the CA, verified":       {options: gocql.SslOptions{CaPath: cert, EnableHostVerification: true}, connects: true},
		"a Config verifies":      {options: gocql.SslOptions{Config: new(tls.Config), CaPath: stranger}},
		"a Config that skips":    {options: gocql.SslOptions{Config: skip(), CaPath: stranger}, connects: true},
		"a Config overruled":     {options: gocql.SslOptions{Config: skip(), CaPath: stranger, EnableHostVerification: true}},
		"a wrong ServerName":     {options: gocql.SslOptions{Config: &tls.Config{ServerName: "other.test"}, CaPath: cert}},
		"no client certificate":  {mutual: true},
		"a client certificate":   {options: gocql.SslOptions{CertPath: cert, KeyPath: key}, mutual: true, connects: true},
	} {
		server := &tls.Config{Certificates: []tls.Certificate{pair}}
		if tc.mutual {
			server.ClientAuth = tls.RequireAnyClientCert
		}
		configRun(t, name, fake.Config{DCs: []fake.DC{{Name: "ORD", Nodes: 1}}, TLS: server}, func(r *configRig) {
			r.cfg.SslOpts = &tc.options
			_, err := r.connect()
			if _, theirs := r.connectUpstream(nil); (err == nil) != tc.connects || (theirs == nil) != tc.connects {
				r.Fatalf("the error is %v, and gocql's is %v", err, theirs)
			}
			if err != nil {
				r.wantText(err, "SslOpts")
			}
		})
	}
}

// gocql refuses these too, but leaves goroutines behind.
func TestSslOptsNameTheFileAtFault(t *testing.T) {
	cert, key := tlsFiles(t, "127.0.1.1")
	for want, options := range map[string]gocql.SslOptions{
		"holds no certificate":  {CaPath: key},
		"CaPath cannot be read": {CaPath: cert + ".gone"},
		"CertPath and KeyPath":  {KeyPath: key},
	} {
		configRun(t, want, testutil.DCs("ORD"), func(r *configRig) {
			r.cfg.SslOpts = &options
			_, err := r.connect()
			r.wantText(err, want)
		})
	}
}
