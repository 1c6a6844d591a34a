package worker

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

// health is gRPC's health check. Unlike gRPC's own, it ends each watch when the server drains, which
// would otherwise wait for it.
type health struct {
	pb.UnimplementedHealthServer
	draining context.Context
}

func (h *health) statusOf(service string) *pb.HealthCheckResponse {
	switch {
	case service != "" && service != eagerService && service != workerService:
		return &pb.HealthCheckResponse{Status: pb.HealthCheckResponse_SERVICE_UNKNOWN}
	case h.draining.Err() != nil:
		return &pb.HealthCheckResponse{Status: pb.HealthCheckResponse_NOT_SERVING}
	}
	return &pb.HealthCheckResponse{Status: pb.HealthCheckResponse_SERVING}
}

func (h *health) Check(_ context.Context, request *pb.HealthCheckRequest) (*pb.HealthCheckResponse, error) {
	response := h.statusOf(request.GetService())
	if response.Status == pb.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, status.Error(codes.NotFound, "unknown service")
	}
	return response, nil
}

func (h *health) Watch(request *pb.HealthCheckRequest, stream grpc.ServerStreamingServer[pb.HealthCheckResponse]) error {
	if err := stream.Send(h.statusOf(request.GetService())); err != nil {
		return err
	}
	select {
	case <-h.draining.Done():
		return stream.Send(h.statusOf(request.GetService()))
	case <-stream.Context().Done():
		return stream.Context().Err()
	}
}
