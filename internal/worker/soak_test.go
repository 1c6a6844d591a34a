package worker

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/kiln-aot/kiln/internal/tensors"
	pb "github.com/kiln-aot/kiln/internal/worker/eagerpb"
	"github.com/kiln-aot/kiln/tensor"
)

var soakCalls = flag.Int("soak-calls", 800, "how many function calls the soak test makes in all")

// Eight clients call functions, and now and then vanish with work in flight. The cache is too small for
// their shapes, so code is compiled and evicted all along.
func TestSoak(t *testing.T) {
	const clients, rounds = 8, 5
	s := startServer(t, Options{MaxCompiled: 8})
	idleGoroutines := runtime.NumGoroutine()
	var heaps []int
	for round := range rounds {
		var group errgroup.Group
		for i := range clients {
			random := rand.New(rand.NewPCG(uint64(round), uint64(i)))
			group.Go(func() error { return soak(s, random, *soakCalls/clients/rounds) })
		}
		require.NoError(t, group.Wait())
		s.eventually("the calls of vanished clients end", func() bool {
			s.clock.advance(lifetime)
			return s.heldBytes() == 0 && s.waiters() == 0 && runtime.NumGoroutine() <= idleGoroutines+8
		})
		heaps = append(heaps, liveHeap())
		t.Logf("round %d: %d KiB of live heap, %d goroutines, %+v",
			round+1, heaps[round]>>10, runtime.NumGoroutine(), s.engine.Statistics())
	}
	// Each call moves 16 KiB, so keeping one tensor in ten would show.
	assert.Less(t, heaps[rounds-1]-heaps[0], mebibyte)
}

func liveHeap() int {
	runtime.GC()
	runtime.GC() // empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func soak(s *testServer, random *rand.Rand, calls int) error {
	for calls > 0 {
		visit := min(calls, 1+random.IntN(40))
		if err := soakVisit(s, random, visit); err != nil {
			return err
		}
		calls -= visit
	}
	return nil
}

// soakVisit is one connection's life.
func soakVisit(s *testServer, random *rand.Rand, calls int) error {
	c := s.dial()
	defer c.connection.Close()
	c.streaming = random.IntN(2) == 0
	if err := c.create(""); err != nil {
		return err
	}
	makeCounter, counter := c.op("VarHandleOp", "dtype=f32 shape=[] "+anonymous)
	reset, _ := c.op("AssignVariableOp", "dtype=f32", counter, "f32:0")
	err := c.try(makeCounter, reset, register(`
		func count counter:resource x:f32
		  add = AssignAddVariableOp counter f32:1
		  n = ReadVariableOp counter ^add dtype=f32
		  y = Mul x n
		  return y ^add`))
	if err != nil {
		return err
	}
	for count := 1; count <= calls; count++ {
		call, output := c.op("count", "", counter, ones(16<<10+4*random.IntN(10)))
		if err := c.try(call); err != nil {
			return err
		}
		got, err := c.download(output, tensor.Float32)
		if err != nil {
			return err
		}
		if !tensors.Uniform(got) || tensors.Floats(got)[0] != float64(count) {
			return fmt.Errorf("call %d gave %v", count, got)
		}
		if count%4 > 0 { // the others are left to the end of the context
			if err := c.try(decref(output)); err != nil {
				return err
			}
		}
	}
	if random.IntN(2) == 0 {
		return c.closeContext(0)
	}
	return leaveWorkInFlight(c, counter)
}

func leaveWorkInFlight(c *client, counter handle) error {
	go func() { _, _ = c.recvTensor(int64(c.id), "never sent") }()
	attrs, _ := toClient("never_fetched")
	call, output := c.op("count", "", counter, ones(16<<10))
	download, _ := c.op("_Send", "T=f32 "+attrs, output)
	stream := c.streamer()
	for _, item := range []*pb.QueueItem{call, download, call, download} {
		if err := stream.post(item); err != nil {
			return err
		}
	}
	_, err := stream.answer()
	return err
}
