package worker

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
)

func TestHealth(t *testing.T) {
	c := startServer(t, Options{}).client()
	checker := healthpb.NewHealthClient(c.connection)
	for _, service := range []string{"", "tensorflow.eager.EagerService"} {
		response, err := checker.Check(c.ctx, &healthpb.HealthCheckRequest{Service: service})
		require.NoError(t, err)
		assert.Equal(t, healthpb.HealthCheckResponse_SERVING, response.GetStatus())
	}
	_, err := checker.Check(c.ctx, &healthpb.HealthCheckRequest{Service: "other"})
	assertStatus(t, err, codes.NotFound, "")
}

func TestDrainFinishesWhatHasArrived(t *testing.T) {
	s, spy := startSpiedServer(t, Options{})
	c := s.client()
	busy, idle := c.streamer(), c.streamer()
	idle.must()
	watch, err := healthpb.NewHealthClient(c.connection).Watch(c.ctx, &healthpb.HealthCheckRequest{})
	require.NoError(t, err)
	expectHealth := func(want healthpb.HealthCheckResponse_ServingStatus) {
		response, err := watch.Recv()
		require.NoError(t, err)
		assert.Equal(t, want, response.GetStatus())
	}
	expectHealth(healthpb.HealthCheckResponse_SERVING)
	finish := spy.hold(func() error { return busy.tryRun("MatMul", "T=f32", matrix, matrix) })

	s.stop()
	expectHealth(healthpb.HealthCheckResponse_NOT_SERVING)
	_, err = idle.answer()
	assertStatus(t, err, codes.Unavailable, "shutting down")
	assert.NoError(t, finish())
	assert.NoError(t, s.stopped())
}

func TestDrainHasADeadline(t *testing.T) {
	s, spy := startSpiedServer(t, Options{})
	c := s.client()
	finish := spy.hold(func() error { return c.tryRun("MatMul", "T=f32", matrix, matrix) })
	s.stop()
	<-s.draining.Done()
	s.clock.advance(DefaultDrainTimeout)
	assert.NoError(t, s.stopped())
	assertStatus(t, finish(), codes.Unavailable, "")
}
