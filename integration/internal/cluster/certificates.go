package cluster

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Certificates is what a client needs to reach a cluster over TLS. The CA is
// made for one cluster, and its key is never written down.
type Certificates struct {
	CA     *x509.CertPool
	Client tls.Certificate
	// The same in PEM files, which last until the cluster closes.
	CAFile, ClientCertFile, ClientKeyFile string

	authority tls.Certificate
}

func newCertificates(dir string) (*Certificates, error) {
	c := &Certificates{
		CA:             x509.NewCertPool(),
		CAFile:         filepath.Join(dir, "ca.pem"),
		ClientCertFile: filepath.Join(dir, "client.pem"),
		ClientKeyFile:  filepath.Join(dir, "client.key"),
	}
	ca, err := c.issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "cqlguard test CA"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	if err != nil {
		return nil, err
	}
	c.authority = ca.parsed
	c.CA.AddCert(ca.parsed.Leaf)

	client, err := c.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "cqlguard test client"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return nil, err
	}
	c.Client = client.parsed
	return c, errors.Join(
		os.WriteFile(c.CAFile, ca.certPEM, 0o644),
		os.WriteFile(c.ClientCertFile, client.certPEM, 0o644),
		os.WriteFile(c.ClientKeyFile, client.keyPEM, 0o600),
	)
}

// ReplaceCertificate has a running node serve a new certificate, which expires at the given time.
func (n *Node) ReplaceCertificate(ctx context.Context, expires time.Time) error {
	if err := n.cluster.certificates.issueNodeUntil(n, n.cluster.options.TLS.DNSName, expires); err != nil {
		return err
	}
	_, err := n.Nodetool(ctx, "reloadssl")
	return err
}

func (c *Certificates) issueNode(n *Node, dnsName string) error {
	return c.issueNodeUntil(n, dnsName, time.Now().AddDate(1, 0, 0))
}

func (c *Certificates) issueNodeUntil(n *Node, dnsName string, expires time.Time) error {
	template := &x509.Certificate{
		NotBefore: expires.AddDate(-2, 0, 0), NotAfter: expires,
		Subject:     pkix.Name{CommonName: n.String()},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if dnsName != "" {
		template.DNSNames = []string{dnsName}
	} else {
		template.IPAddresses = []net.IP{net.ParseIP(n.IP()), net.ParseIP(n.directIP())}
	}
	node, err := c.issue(template)
	if err != nil {
		return err
	}
	return os.WriteFile(n.path("node.pem"), append(node.keyPEM, node.certPEM...), 0o600)
}

type keyPair struct {
	certPEM, keyPEM []byte
	parsed          tls.Certificate
}

// issue makes a key and a certificate, which signs itself if it is the CA's.
func (c *Certificates) issue(template *x509.Certificate) (keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, err
	}
	if template.NotAfter.IsZero() {
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	}
	issuer := c.authority
	if template.IsCA {
		issuer = tls.Certificate{Leaf: template, PrivateKey: key}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return keyPair{}, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return keyPair{}, err
	}
	pair := keyPair{
		certPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		keyPEM:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}
	pair.parsed, err = tls.X509KeyPair(pair.certPEM, pair.keyPEM)
	return pair, err
}
