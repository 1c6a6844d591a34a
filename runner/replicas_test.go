package runner_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/runner"
	"github.com/kiln-aot/kiln/tensor"
)

// scalarFolds has a sum, and a fold that shows its order: it appends a decimal digit.
const scalarFolds = `
sum { a = f32[] parameter(0)  b = f32[] parameter(1)  c = f32[] add(a, b) }
append {
	a = f32[] parameter(0)  b = f32[] parameter(1)  ten = f32[] constant(10)
	shifted = f32[] multiply(a, ten)  c = f32[] add(shifted, b)
}`

// streaming reads as many entries as its argument says. It sends each one's sum over the replicas, and returns their total.
const streaming = scalarFolds + `
more {
	state = (s32[], f32[2], token[]) parameter(0)
	left = s32[] get-tuple-element(state), index=0
	zero = s32[] constant(0)
	go = pred[] compare(left, zero), direction=GT
}
step {
	state = (s32[], f32[2], token[]) parameter(0)
	left = s32[] get-tuple-element(state), index=0
	total = f32[2] get-tuple-element(state), index=1
	before = token[] get-tuple-element(state), index=2
	fed = (f32[2], token[]) infeed(before)
	entry = f32[2] get-tuple-element(fed), index=0
	read = token[] get-tuple-element(fed), index=1
	shared = f32[2] all-reduce(entry), replica_groups={}, to_apply=sum
	sent = token[] outfeed(shared, read), outfeed_shape=f32[2]
	one = s32[] constant(1)
	fewer = s32[] subtract(left, one)
	next = f32[2] add(total, shared)
	result = (s32[], f32[2], token[]) tuple(fewer, next, sent)
}
ENTRY main {
	steps = s32[] parameter(0)
	zeros = f32[2] constant({0, 0})
	first = token[] after-all()
	start = (s32[], f32[2], token[]) tuple(steps, zeros, first)
	end = (s32[], f32[2], token[]) while(start), condition=more, body=step
	total = f32[2] get-tuple-element(end), index=1
}`

func eachModule(t *testing.T, text string, test func(t *testing.T, model *runner.Model)) {
	for _, target := range []string{"interp", "host"} {
		t.Run(target, func(t *testing.T) {
			var compiled bytes.Buffer
			_, err := compiler.CompileHLO(t.Context(), []byte(text), compiler.Options{Targets: []string{target}}, &compiled)
			require.NoError(t, err)
			model, err := runner.Load(compiled.Bytes())
			require.NoError(t, err)
			defer model.Close()
			test(t, model)
		})
	}
}

// replicate returns each replica's only result.
func replicate(ctx context.Context, t *testing.T, model *runner.Model, replicas int, feeds runner.Feeds, inputs ...int32,
) (values [][]float32, err error) {
	var args []*runner.Buffer
	for i, input := range inputs {
		args = append(args, model.NewBuffer())
		require.NoError(t, args[i].Upload(tensors.Scalar(input)))
	}
	results := make([][]*runner.Buffer, replicas)
	for i := range results {
		results[i] = []*runner.Buffer{model.NewBuffer()}
	}
	if err := model.ExecuteReplicated(ctx, "", args, results, feeds); err != nil {
		return nil, err
	}
	for _, own := range results {
		result, err := own[0].Download()
		require.NoError(t, err)
		values = append(values, tensors.Data[float32](result))
	}
	return values, nil
}

// counting feeds each replica {its number, the step}, for as many steps as it has.
func counting(steps ...int) runner.Feeds {
	taken := make([]int, len(steps))
	return runner.Feeds{Infeed: func(_ context.Context, replica int, _ []tensor.Spec) ([]*tensor.Tensor, error) {
		if taken[replica] == steps[replica] {
			return nil, io.EOF
		}
		taken[replica]++
		return []*tensor.Tensor{tensor.Of([]float32{float32(replica), float32(taken[replica])}, 2)}, nil
	}}
}

func TestReplicasStream(t *testing.T) {
	eachModule(t, streaming, func(t *testing.T, model *runner.Model) {
		feeds, sent := counting(3, 3, 3, 3), make([][]float32, 4)
		feeds.Outfeed = func(_ context.Context, replica int, values []*tensor.Tensor) error {
			sent[replica] = append(sent[replica], tensors.Data[float32](values[0])...)
			return nil
		}
		totals, err := replicate(t.Context(), t, model, 4, feeds, 3)
		require.NoError(t, err)
		for replica := range 4 {
			assert.Equal(t, []float32{6, 4, 6, 8, 6, 12}, sent[replica])
			assert.Equal(t, []float32{18, 24}, totals[replica])
		}
	})
}

func TestConcurrentRunsDoNotMeet(t *testing.T) {
	eachModule(t, streaming, func(t *testing.T, model *runner.Model) {
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				totals, err := replicate(t.Context(), t, model, 2, counting(50, 50), 50)
				assert.NoError(t, err)
				assert.Equal(t, [][]float32{{50, 2550}, {50, 2550}}, totals)
			})
		}
		callers.Wait()
	})
}

// Equal infeeds, and loops whose trips are known, must be neither merged nor hoisted.
func TestFeedsKeepTheirOrder(t *testing.T) {
	fixed := strings.Replace(streaming, "steps = s32[] parameter(0)", "steps = s32[] constant(3)", 1)
	eachModule(t, fixed, func(t *testing.T, model *runner.Model) {
		totals, err := replicate(t.Context(), t, model, 1, counting(3))
		require.NoError(t, err)
		assert.Equal(t, [][]float32{{0, 6}}, totals)
	})
	eachModule(t, `ENTRY main {
		start = token[] after-all()
		dropped = (f32[2], token[]) infeed(start)
		first = (f32[2], token[]) infeed(start)
		second = (f32[2], token[]) infeed(start)
		a = f32[2] get-tuple-element(first), index=0
		b = f32[2] get-tuple-element(second), index=0
		joined = f32[4] concatenate(b, a), dimensions={0}
	}`, func(t *testing.T, model *runner.Model) {
		joined, err := replicate(t.Context(), t, model, 2, counting(3, 3))
		require.NoError(t, err)
		assert.Equal(t, [][]float32{{0, 3, 0, 2}, {1, 3, 1, 2}}, joined)
	})
}

func reducingIDs(groups string) string {
	return scalarFolds + `ENTRY main {
		id = u32[] replica-id()
		x = f32[] convert(id)
		y = f32[] all-reduce(x), to_apply=append, replica_groups=` + groups + "}"
}

func TestAllReduceFollowsItsGroups(t *testing.T) {
	for groups, want := range map[string][][]float32{
		"{}":                 {{123}, {123}, {123}, {123}},
		"{{3,0,1},{2}}":      {{301}, {301}, {2}, {301}},
		"[2,2]<=[2,2]T(1,0)": {{2}, {13}, {2}, {13}},
	} {
		eachModule(t, reducingIDs(groups), func(t *testing.T, model *runner.Model) {
			got, err := replicate(t.Context(), t, model, 4, runner.Feeds{})
			require.NoError(t, err)
			assert.Equal(t, want, got, groups)
		})
	}
	eachModule(t, reducingIDs("{{0,1}}"), func(t *testing.T, model *runner.Model) {
		for _, replicas := range []int{1, 3} {
			_, err := replicate(t.Context(), t, model, replicas, runner.Feeds{})
			assert.ErrorContains(t, err, `collective "y" has the replica groups [[0 1]], which don't fit a run of`)
		}
	})
}

func TestAPlainCallIsOneReplica(t *testing.T) {
	eachModule(t, reducingIDs("{}"), func(t *testing.T, model *runner.Model) {
		outputs, err := model.Run(t.Context(), "", nil)
		require.NoError(t, err)
		assert.Equal(t, []float32{0}, tensors.Data[float32](outputs["0"]))
	})
}

func TestReplicasNeverWaitInVain(t *testing.T) {
	const branches = scalarFolds + `
		meets { x = f32[] parameter(0)  y = f32[] all-reduce(x), to_apply=sum }
		meetsElsewhere { x = f32[] parameter(0)  z = f32[] all-reduce(x), to_apply=sum }
		leaves { x = f32[] parameter(0) }
		ENTRY main {
			id = u32[] replica-id()
			index = s32[] convert(id)
			x = f32[] convert(id)
			y = f32[] conditional(index, x, x), branch_computations={meets, OTHER}
		}`
	for _, other := range []string{"leaves", "meetsElsewhere"} {
		eachModule(t, strings.Replace(branches, "OTHER", other, 1), func(t *testing.T, model *runner.Model) {
			_, err := replicate(t.Context(), t, model, 3, runner.Feeds{})
			assert.ErrorContains(t, err, `replica 0 waits at collective "y", which the replicas [1 2] never reach`)
		})
	}
}

func TestAFailingFeedStopsEveryReplica(t *testing.T) {
	eachModule(t, streaming, func(t *testing.T, model *runner.Model) {
		_, err := replicate(t.Context(), t, model, 3, counting(5, 2, 5), 5)
		require.ErrorIs(t, err, io.EOF)
		assert.ErrorContains(t, err, "replica 1: the infeed ended after 2 steps, but the computation needs more")

		_, err = replicate(t.Context(), t, model, 2, runner.Feeds{}, 1)
		assert.ErrorContains(t, err, "nothing is connected to the infeed, which must supply [float32[2]]")

		_, err = replicate(t.Context(), t, model, 1, runner.Feeds{
			Infeed: func(context.Context, int, []tensor.Spec) ([]*tensor.Tensor, error) {
				return []*tensor.Tensor{tensor.Of([]int32{1, 2}, 2)}, nil
			},
		}, 1)
		assert.ErrorContains(t, err, "the infeed supplied [int32[2]], but the computation needs [float32[2]]")

		// Replica 0 fails while replica 1 is blocked in its own outfeed.
		full, feeds := errors.New("the disk is full"), counting(9, 9)
		var blocked atomic.Int32
		feeds.Outfeed = func(ctx context.Context, replica int, _ []*tensor.Tensor) error {
			if replica == 0 {
				return full
			}
			blocked.Add(1)
			defer blocked.Add(-1)
			<-ctx.Done()
			return ctx.Err()
		}
		_, err = replicate(t.Context(), t, model, 2, feeds, 9)
		assert.ErrorIs(t, err, full)
		assert.Zero(t, blocked.Load())
	})
}

func TestCancellingStopsWaitingReplicas(t *testing.T) {
	eachModule(t, streaming, func(t *testing.T, model *runner.Model) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		feeds := counting(1<<30, 1<<30, 1<<30)
		feeds.Outfeed = func(_ context.Context, replica int, values []*tensor.Tensor) error {
			if replica == 2 && tensors.Data[float32](values[0])[1] > 30 {
				cancel()
			}
			return nil
		}
		_, err := replicate(ctx, t, model, 3, feeds, 1<<30)
		assert.ErrorIs(t, err, context.Canceled)
	})
}

func TestReplicasNeedBuffersOfTheirOwn(t *testing.T) {
	eachModule(t, reducingIDs("{}"), func(t *testing.T, model *runner.Model) {
		shared := []*runner.Buffer{model.NewBuffer()}
		for want, results := range map[string][][]*runner.Buffer{
			"must be from 1 to 1024, not 0":                        nil,
			"but replica 1 got 0 and 0":                            {shared, nil},
			`output "0" of replica 1 is also an argument or anoth`: {shared, shared},
			"does not come from this model":                        {{nil}},
		} {
			assert.ErrorContains(t, model.ExecuteReplicated(t.Context(), "", nil, results, runner.Feeds{}), want)
		}
	})
}
