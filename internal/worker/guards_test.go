package worker

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"

	"github.com/kiln-aot/kiln/internal/worker/certtest"
)

func TestListenGuard(t *testing.T) {
	mutual := Options{TLS: &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}}
	for _, address := range []string{"127.0.0.1:7000", "127.9.9.9:0", "[::1]:7000", "localhost:7000"} {
		assert.NoError(t, checkListenAddress(address, Options{}), address)
	}
	for _, address := range []string{":7000", "0.0.0.0:7000", "[::]:7000", "192.0.2.1:7000", "localhost.example:7000"} {
		for _, weak := range []*tls.Config{
			nil, {}, {ClientAuth: tls.RequireAndVerifyClientCert},
			{ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: x509.NewCertPool()},
		} {
			assert.ErrorContains(t, checkListenAddress(address, Options{TLS: weak}), "--insecure", address)
		}
		assert.NoError(t, checkListenAddress(address, mutual))
		assert.NoError(t, checkListenAddress(address, Options{Insecure: true}))
	}
	assert.ErrorContains(t, checkListenAddress("7000", Options{Insecure: true}), "HOST:PORT")
}

// pretendListener claims an address, but is bound to none.
type pretendListener struct {
	net.Listener
	closed bool
}

func (*pretendListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 7000} }

func (l *pretendListener) Close() error {
	l.closed = true
	return nil
}

func TestServerChecksBeforeAndAfterItBinds(t *testing.T) {
	listener, binds := &pretendListener{}, 0
	system := realSystem()
	system.listen = func(_, _ string) (net.Listener, error) {
		binds++
		return listener, nil
	}
	for wantBinds, address := range []string{"0.0.0.0:7000", "localhost:7000"} {
		s, err := newServer(Options{}, system)
		require.NoError(t, err)
		assert.ErrorContains(t, s.ListenAndServe(t.Context(), address), "not a loopback address")
		assert.Equal(t, wantBinds, binds)
	}
	assert.True(t, listener.closed)
}

func TestDialGuard(t *testing.T) {
	strict, err := newDialGuard(nil)
	require.NoError(t, err)
	lenient, err := newDialGuard([]string{"Trainer.example", "192.0.2.7", "198.51.100.0/24", "2001:db8::/32"})
	require.NoError(t, err)
	allows := func(g *dialGuard, address string) bool {
		_, _, err := g.check(address)
		return err == nil
	}
	for _, address := range []string{"localhost:1", "127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"} {
		assert.True(t, allows(strict, address), address)
	}
	for _, address := range []string{"trainer.example:1", "192.0.2.7:1", "[::ffff:198.51.100.9]:1", "[2001:db8::1]:1"} {
		assert.False(t, allows(strict, address), address)
		assert.True(t, allows(lenient, address), address)
	}
	for _, address := range []string{
		":1", "0.0.0.0:1", "[::]:1", "192.0.2.8:1", "127.0.0.1.example:1", "other.example:1", "unix:socket", "localhost",
	} {
		assert.False(t, allows(lenient, address), address)
	}
	targets, _, _ := strict.check("localhost:1")
	assert.Equal(t, []string{"127.0.0.1:1", "[::1]:1"}, targets, "no name is looked up")

	_, err = newDialGuard([]string{"trainer.example:7000"})
	assert.ErrorContains(t, err, "without a port")
}

func TestMutualTLS(t *testing.T) {
	ours, theirs := certtest.NewAuthority(t), certtest.NewAuthority(t)
	s := startServer(t, Options{TLS: ours.ServerConfig("127.0.0.1")})
	connect := func(options ...grpc.DialOption) (*client, error) {
		c := s.dial(options...)
		t.Cleanup(func() { c.connection.Close() })
		return c, c.create("")
	}
	showing := func(certificates ...tls.Certificate) grpc.DialOption {
		return grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: ours.Pool, Certificates: certificates}))
	}
	c, err := connect(showing(ours.Issue("client")))
	require.NoError(t, err)
	c.expect(c.run("MatMul", "T=f32", matrix, matrix), squared)

	for _, options := range [][]grpc.DialOption{nil, {showing()}, {showing(theirs.Issue("client"))}} {
		_, err := connect(options...)
		assertStatus(t, err, codes.Unavailable, "")
	}
}

func TestDialingBackBeyondLoopbackUsesTLS(t *testing.T) {
	authority := certtest.NewAuthority(t)
	connect := func(s *testServer, name string) *client {
		config := &tls.Config{RootCAs: authority.Pool, ServerName: name}
		config.Certificates = []tls.Certificate{authority.Issue("client")}
		c := s.dial(grpc.WithTransportCredentials(credentials.NewTLS(config)))
		t.Cleanup(func() { c.connection.Close() })
		require.NoError(t, c.create("home.example:7"))
		return c
	}
	home := startServer(t, Options{TLS: authority.ServerConfig("home.example")})
	options := Options{TLS: authority.ServerConfig("worker.example"), AllowDial: []string{"home.example"}}
	s := startServer(t, options, func(system *system) {
		system.dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if address != "home.example:7" {
				return nil, errors.New("this test has no network")
			}
			return new(net.Dialer).DialContext(ctx, network, home.address)
		}
	})
	connect(home, "home.example").offer("x", matrix)
	c := connect(s, "worker.example")
	c.must(register("func part" + recvNode("x") + "y = MatMul x x \n return y"))
	output, err := c.component("part", nil)
	require.NoError(t, err)
	c.expect(output, squared)
}
