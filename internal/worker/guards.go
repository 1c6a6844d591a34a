package worker

import (
	"crypto/tls"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kiln-aot/kiln/internal/diag"
)

// isLoopback goes by the text alone, so that no name is looked up on a client's behalf.
func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.Unmap().IsLoopback()
}

// isMutual reports whether TLS admits only the clients of known authorities. Without ClientCAs,
// any certificate that the system trusts would do.
func isMutual(config *tls.Config) bool {
	return config != nil && config.ClientAuth == tls.RequireAndVerifyClientCert && config.ClientCAs != nil
}

// checkListenAddress refuses to let the network reach a worker that can't tell who is calling.
func checkListenAddress(address string, options Options) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return diag.Errorf("%q is not an address to listen on", address).WithHint("write it as HOST:PORT, as in 127.0.0.1:7000")
	}
	if isLoopback(host) || isMutual(options.TLS) || options.Insecure {
		return nil
	}
	return diag.Errorf("%s is not a loopback address, and the protocol has no authentication", address).
		WithHint("require mutual TLS with --tls-cert, --tls-key and --tls-client-ca, or accept the risk with --insecure")
}

func checkListener(address net.Addr, options Options) error {
	if address.Network() == "unix" {
		return nil
	}
	return checkListenAddress(address.String(), options)
}

// dialGuard decides which of the addresses that clients name the worker may connect to.
type dialGuard struct {
	names    []string
	networks []netip.Prefix
}

var hostName = regexp.MustCompile(`^[a-zA-Z0-9_.-]+$`)

func newDialGuard(allowed []string) (*dialGuard, error) {
	g := &dialGuard{}
	for _, text := range allowed {
		if network, err := netip.ParsePrefix(text); err == nil {
			g.networks = append(g.networks, network)
		} else if address, err := netip.ParseAddr(text); err == nil {
			g.networks = append(g.networks, netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen()))
		} else if hostName.MatchString(text) {
			g.names = append(g.names, strings.ToLower(text))
		} else {
			return nil, diag.Errorf("%q is not a host or a network", text).
				WithHint("write it without a port, as in trainer.example, 192.0.2.7 or 192.0.2.0/24")
		}
	}
	return g, nil
}

// check returns the addresses to try for one that a client named, and whether they are on this machine.
func (g *dialGuard) check(address string) (targets []string, loopback bool, err error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, false, diag.Errorf("the cluster has the malformed address %q", address)
	}
	if strings.EqualFold(host, "localhost") {
		return []string{net.JoinHostPort("127.0.0.1", port), net.JoinHostPort("::1", port)}, true, nil
	}
	allowed := isLoopback(host) || slices.Contains(g.names, strings.ToLower(host))
	if ip, err := netip.ParseAddr(host); err == nil && !allowed {
		allowed = slices.ContainsFunc(g.networks, func(network netip.Prefix) bool { return network.Contains(ip.Unmap()) })
	}
	if !allowed {
		refusal := diag.Errorf("the worker may not fetch a tensor from %s", address).
			WithHint("it dials only loopback addresses, and those of its --allow-dial")
		return nil, false, status.Error(codes.PermissionDenied, refusal.Error())
	}
	return []string{address}, isLoopback(host), nil
}
