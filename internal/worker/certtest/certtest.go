// Package certtest makes TLS certificates for tests.
package certtest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"time"

	"github.com/stretchr/testify/require"
)

// Authority signs certificates.
type Authority struct {
	Root tls.Certificate
	Pool *x509.CertPool // holds Root alone

	t require.TestingT
}

// NewAuthority returns an authority that nothing trusts yet.
func NewAuthority(t require.TestingT) *Authority {
	a := &Authority{Pool: x509.NewCertPool(), t: t}
	a.Root = a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign,
	})
	a.Pool.AddCert(a.Root.Leaf)
	return a
}

// Issue returns a certificate for a host name or an IP address, good for a server and for a client.
func (a *Authority) Issue(host string) tls.Certificate {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: host}}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	return a.sign(template)
}

// ServerConfig returns the settings of a server that admits only this authority's clients.
func (a *Authority) ServerConfig(host string) *tls.Config {
	return &tls.Config{
		Certificates: []tls.Certificate{a.Issue(host)}, ClientCAs: a.Pool, ClientAuth: tls.RequireAndVerifyClientCert,
	}
}

func (a *Authority) sign(template *x509.Certificate) tls.Certificate {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(a.t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	parent, signer := a.Root.Leaf, a.Root.PrivateKey
	if parent == nil {
		parent, signer = template, private
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, public, signer)
	require.NoError(a.t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(a.t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: leaf}
}
