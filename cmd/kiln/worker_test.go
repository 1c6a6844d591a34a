//go:build unix

package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/kiln-aot/kiln/internal/worker/certtest"
)

func TestWorkerServesMutualTLSAndDrainsOnSIGTERM(t *testing.T) {
	authority := certtest.NewAuthority(t)
	own := authority.Issue("127.0.0.1")
	key, err := x509.MarshalPKCS8PrivateKey(own.PrivateKey)
	require.NoError(t, err)
	file := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	process := exec.CommandContext(t.Context(), "kiln", "worker", "--listen", "127.0.0.1:0", "--log-json",
		"--tls-cert", file("CERTIFICATE", own.Leaf.Raw), "--tls-key", file("PRIVATE KEY", key),
		"--tls-client-ca", file("CERTIFICATE", authority.Root.Leaf.Raw))
	stderr, err := process.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, process.Start())
	log := json.NewDecoder(stderr)
	expectLine := func(message string) (address string) {
		var line struct{ Msg, Address string }
		require.NoError(t, log.Decode(&line))
		require.Equal(t, message, line.Msg)
		return line.Address
	}
	address := expectLine("listening")

	watch := func(certificates ...tls.Certificate) (health.Health_WatchClient, error) {
		security := credentials.NewTLS(&tls.Config{RootCAs: authority.Pool, Certificates: certificates})
		connection, err := grpc.NewClient(address, grpc.WithTransportCredentials(security))
		require.NoError(t, err)
		t.Cleanup(func() { connection.Close() })
		return health.NewHealthClient(connection).Watch(t.Context(), &health.HealthCheckRequest{})
	}
	_, err = watch()
	assert.Error(t, err, "a client without a certificate")
	watching, err := watch(authority.Issue("client"))
	require.NoError(t, err)
	response, err := watching.Recv()
	require.NoError(t, err)
	assert.Equal(t, health.HealthCheckResponse_SERVING, response.GetStatus())

	require.NoError(t, process.Process.Signal(syscall.SIGTERM))
	response, err = watching.Recv()
	require.NoError(t, err)
	assert.Equal(t, health.HealthCheckResponse_NOT_SERVING, response.GetStatus())
	expectLine("draining")
	expectLine("stopped")
	assert.NoError(t, process.Wait())
}
