package gocql

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"slices"
)

// tlsConfig is nil for plain text, and where TLS is the HostDialer's job.
//
// As in gocql, certificates are checked if EnableHostVerification says so, or if there is a
// Config that does not skip the check. A CaPath alone checks nothing.
func (cfg *ClusterConfig) tlsConfig() (*tls.Config, error) {
	o := cfg.SslOpts
	if o == nil || cfg.HostDialer != nil {
		return nil, nil //nolint:nilnil // no TLS is not an error
	}
	c := new(tls.Config)
	if o.Config != nil {
		c = o.Clone()
	}
	c.InsecureSkipVerify = !o.EnableHostVerification && (o.Config == nil || o.InsecureSkipVerify)

	if o.CaPath != "" {
		authorities, err := os.ReadFile(o.CaPath)
		if err != nil {
			return nil, fmt.Errorf("SslOpts.CaPath cannot be read: %w", err)
		}
		if c.RootCAs == nil {
			c.RootCAs = x509.NewCertPool()
		} else {
			c.RootCAs = c.RootCAs.Clone() // the caller may trust its pool for other servers
		}
		if !c.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("SslOpts.CaPath is %s, which holds no certificate: give a PEM file", o.CaPath)
		}
	}
	if o.CertPath+o.KeyPath != "" {
		pair, err := tls.LoadX509KeyPair(o.CertPath, o.KeyPath)
		if err != nil {
			return nil, fmt.Errorf("SslOpts.CertPath and KeyPath must be the PEM files of a certificate and its key: %w", err)
		}
		c.Certificates = append(slices.Clip(c.Certificates), pair)
	}
	return c, nil
}
