package worker

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"regexp"
	"strconv"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/tfpb"
	pb "github.com/kiln-aot/kiln/internal/worker/eagerpb"
	"github.com/kiln-aot/kiln/internal/worker/jit"
)

// mostPeers bounds the connections that one context makes the worker open.
const mostPeers = 64

// peers fetches tensors from the other tasks of a context's cluster, the client among them.
type peers struct {
	server *Server

	mutex       sync.Mutex
	cluster     *pb.ServerDef
	bytes       int                         // reserved for the cluster
	connections map[string]*grpc.ClientConn // by address; nil once closed
}

func newPeers(s *Server) *peers { return &peers{server: s, connections: map[string]*grpc.ClientConn{}} }

func (p *peers) setCluster(def *pb.ServerDef) error {
	const growth = 8 // from the wire to Go's maps
	memory, bytes := p.server.engine.Memory, growth*proto.Size(def)
	if err := memory.Reserve(bytes); err != nil {
		return err
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.connections == nil {
		memory.Release(bytes)
		return jit.ErrClosed
	}
	memory.Release(p.bytes)
	p.cluster, p.bytes = def, bytes
	return nil
}

func (p *peers) close() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, connection := range p.connections {
		connection.Close()
	}
	p.server.engine.Memory.Release(p.bytes)
	p.cluster, p.bytes, p.connections = nil, 0, nil
}

var deviceName = regexp.MustCompile(`^/job:([^/]+)/replica:\d+/task:(\d{1,9})/`)

func taskOf(device string) (task, error) {
	parts := deviceName.FindStringSubmatch(device)
	if parts == nil {
		return task{}, diag.Errorf("%q is not the full name of a device", device)
	}
	index, err := strconv.ParseInt(parts[2], 10, 32)
	return task{parts[1], int32(index)}, err
}

func (p *peers) isSelf(t task) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return t == ownTask(p.cluster)
}

// fetch waits for a tensor that another task sends.
func (p *peers) fetch(ctx context.Context, sender task, step int64, key string) (*tfpb.TensorProto, error) {
	connection, err := p.connectionTo(sender)
	if err != nil {
		return nil, err
	}
	request := &pb.RecvTensorRequest{StepId: step, RendezvousKey: key, RequestId: rand.Int64()}
	response := &pb.RecvTensorResponse{}
	switch err := connection.Invoke(ctx, "/"+workerService+"/RecvTensor", request, response); {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		failure := status.Convert(err)
		return nil, status.Errorf(failure.Code(), "fetching a tensor from %v: %s", sender, failure.Message())
	case response.GetIsDead():
		return nil, status.Error(codes.Unimplemented, "a conditional can't be split between the worker and another device")
	}
	return response.GetTensor(), nil
}

func (p *peers) connectionTo(t task) (*grpc.ClientConn, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.connections == nil {
		return nil, jit.ErrClosed
	}
	var address string
	for _, job := range p.cluster.GetCluster().GetJob() {
		if job.GetName() == t.job {
			address = job.GetTasks()[t.index]
		}
	}
	switch {
	case address == "":
		return nil, diag.Errorf("the context's cluster has no address for %v", t)
	case p.connections[address] != nil:
		return p.connections[address], nil
	case len(p.connections) == mostPeers:
		return nil, limits.Exceeded("the context fetches from more than the limit of %d addresses", mostPeers)
	}
	connection, err := p.server.connect(address)
	if err != nil {
		return nil, err
	}
	p.connections[address] = connection
	return connection, nil
}

// connect dials an address that a client named, if the guard allows it. gRPC sees only a fixed name, so
// that the address can't choose one of its resolvers, a Unix socket or a proxy.
func (s *Server) connect(address string) (*grpc.ClientConn, error) {
	targets, loopback, err := s.dialGuard.check(address)
	if err != nil {
		return nil, err
	}
	dial := func(ctx context.Context, _ string) (_ net.Conn, failures error) {
		for _, target := range targets {
			connection, err := s.system.dial(ctx, "tcp", target)
			if err == nil {
				return connection, nil
			}
			failures = errors.Join(failures, err)
		}
		return nil, failures
	}
	security := insecure.NewCredentials()
	if s.options.TLS != nil && !loopback {
		// The worker shows its own certificate, and trusts whom it trusts as clients.
		config := s.options.TLS.Clone()
		if config.RootCAs == nil {
			config.RootCAs = config.ClientCAs
		}
		security = credentials.NewTLS(config)
	}
	return grpc.NewClient("passthrough:///peer",
		grpc.WithAuthority(address), grpc.WithContextDialer(dial), grpc.WithNoProxy(), grpc.WithTransportCredentials(security),
		grpc.WithDefaultCallOptions(grpc.ForceCodec(codec{}), grpc.MaxCallRecvMsgSize(s.options.MaxMessageBytes)))
}
