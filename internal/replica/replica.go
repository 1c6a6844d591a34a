package replica

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Feeds are as in package runner, which documents them.
type Feeds struct {
	Infeed  func(ctx context.Context, replica int, want []tensor.Spec) ([]*tensor.Tensor, error)
	Outfeed func(ctx context.Context, replica int, values []*tensor.Tensor) error
}

// Exchange is the type of device.Call.Exchange.
type Exchange = func(request string, args, results [][]byte) error

// ErrNoInfeed is the cause of the error for an infeed that nothing is connected to.
var ErrNoInfeed = errors.New("nothing is connected to the infeed")

// Run calls work for each of count replicas at once, and returns when all have ended. The first failure stops the
// others, and is the one that is returned.
func Run(ctx context.Context, count int, feeds Feeds, work func(ctx context.Context, replica int, exchange Exchange) error,
) error {
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	room := newRoom(count, stop)
	var replicas sync.WaitGroup
	var firstFailure sync.Once
	var failure error
	for id := range count {
		replicas.Go(func() {
			r := &replica{ctx: running, id: id, feeds: feeds, room: room, requests: map[string]*Request{}}
			if err := work(running, id, r.exchange); err != nil {
				if count > 1 {
					err = diag.At(err, "replica %d", id)
				}
				stop(err)
				firstFailure.Do(func() { failure = context.Cause(running) })
			}
			room.leave()
		})
	}
	replicas.Wait()
	if failure != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return failure
}

// Alone serves an executable as the only replica, with no feeds. It needs no memory between requests, since a
// group of one has no other member to ask for.
func Alone(request string, args, results [][]byte) error {
	r := &replica{ctx: context.Background(), room: newRoom(1, func(error) {}), requests: map[string]*Request{}}
	return r.exchange(request, args, results)
}

type replica struct {
	ctx      context.Context
	id       int
	feeds    Feeds
	room     *room
	requests map[string]*Request
	received int        // from the infeed
	brought  [][][]byte // to the last meeting, by member
}

func (r *replica) exchange(text string, args, results [][]byte) (err error) {
	request := r.requests[text]
	if request == nil {
		if request, err = parseRequest(text); err != nil {
			return err
		}
		r.requests[text] = request
	}
	var answer [][]byte
	switch request.Op {
	case ID:
		answer = [][]byte{number(r.id)}
	case Infeed:
		answer, err = r.infeed(request)
	case Outfeed:
		err = r.outfeed(request, args)
	case Meet:
		if r.brought, err = r.room.meet(r.ctx, r.id, request, args); err == nil {
			answer = slices.Concat([][]byte{number(len(r.brought))}, r.brought[0])
		}
	case Member:
		if len(args) != 1 || len(args[0]) != 4 || binary.LittleEndian.Uint32(args[0]) >= uint32(len(r.brought)) {
			return errMalformed
		}
		answer = r.brought[binary.LittleEndian.Uint32(args[0])]
	default:
		return diag.Errorf("the executable makes the unknown request %q", request.Op).WithHint("upgrade kiln")
	}
	if err != nil {
		return err
	}
	if !slices.EqualFunc(answer, results, func(from, to []byte) bool { return len(from) == len(to) }) {
		return errMalformed
	}
	for i, result := range results {
		copy(result, answer[i])
	}
	return nil
}

var errMalformed = errors.New("an exchange's buffers don't fit its request")

func number(n int) []byte { return binary.LittleEndian.AppendUint32(nil, uint32(n)) }

func (r *replica) infeed(request *Request) ([][]byte, error) {
	want := make([]tensor.Spec, len(request.Arrays))
	for i, array := range request.Arrays {
		want[i] = tensor.Spec{DType: array.DType, Shape: slices.Clone(array.Shape)}
	}
	if r.feeds.Infeed == nil {
		return nil, diag.Errorf("%w, which must supply %v", ErrNoInfeed, want)
	}
	values, err := r.feeds.Infeed(r.ctx, r.id, want)
	if errors.Is(err, io.EOF) {
		return nil, diag.Errorf("the infeed ended after %d steps, but the computation needs more (%w)", r.received, err)
	}
	if err != nil {
		return nil, diag.At(err, "infeed")
	}
	got, data := make([]tensor.Spec, len(values)), make([][]byte, len(values))
	for i, t := range values {
		if err := t.Check(); err != nil {
			return nil, diag.At(err, "infeed")
		}
		got[i], data[i] = t.Spec(), t.Bytes()
	}
	fits := func(a Array, spec tensor.Spec) bool { return a.DType == spec.DType && a.Shape.Equal(spec.Shape) }
	if !slices.EqualFunc(request.Arrays, got, fits) {
		return nil, diag.Errorf("the infeed supplied %v, but the computation needs %v", got, want)
	}
	r.received++
	return data, nil
}

func (r *replica) outfeed(request *Request, args [][]byte) error {
	if len(args) != len(request.Arrays) {
		return errMalformed
	}
	if r.feeds.Outfeed == nil {
		return nil
	}
	values := make([]*tensor.Tensor, len(args))
	for i, array := range request.Arrays {
		sent := tensor.FromBytes(array.DType, args[i], array.Shape...)
		if sent.Check() != nil {
			return errMalformed
		}
		values[i] = tensors.Clone(sent)
	}
	return diag.At(r.feeds.Outfeed(r.ctx, r.id, values), "outfeed")
}
