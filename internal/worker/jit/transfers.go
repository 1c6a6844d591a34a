package jit

import (
	"cmp"
	"context"
	"fmt"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/internal/tfpb"
)

var (
	sendOps = map[string]bool{"_Send": true, "_HostSend": true}
	recvOps = map[string]bool{"_Recv": true, "_HostRecv": true}
)

// Link carries tensors between a call and the other tasks of its step.
type Link interface {
	// Send files a tensor for its receiver, and does not wait. The link retains the value if it needs to.
	Send(t Transfer, v *Value) error
	// Receive waits for a tensor.
	Receive(ctx context.Context, t Transfer) (*Value, error)
}

// Transfer describes a _Send or _Recv node.
type Transfer struct {
	// Key is the same at both ends, and names the tensor within a step.
	Key        string
	SendDevice string
	// DType is the type as TensorFlow has it, where quantized types are not plain integers.
	DType tfpb.DataType
}

func transferOf(node *tfpb.NodeDef) Transfer {
	attrs := node.GetAttr()
	t := Transfer{SendDevice: string(attrs["send_device"].GetS()), DType: attrs["T"].GetType()}
	if recvOps[node.GetOp()] {
		t.DType = attrs["tensor_type"].GetType()
	}
	// The end of the key is the frame and the iteration, which are 0 outside any loop.
	t.Key = fmt.Sprintf("%s;%016x;%s;%s;0:0", t.SendDevice, uint64(attrs["send_device_incarnation"].GetI()),
		attrs["recv_device"].GetS(), attrs["tensor_name"].GetS())
	return t
}

func runSend(node *tfpb.NodeDef, args []*Value, link Link) error {
	if len(args) != 1 {
		return diag.Errorf("%s takes 1 input, not %d", node.GetOp(), len(args))
	}
	return transferOf(node).send(args[0], link)
}

func (t Transfer) send(v *Value, link Link) error {
	if err := t.checkType(v); err != nil {
		return err
	}
	return link.Send(t, v)
}

func (t Transfer) receive(ctx context.Context, link Link) (*Value, error) {
	v, err := link.Receive(ctx, t)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(t.checkType(v), checkNotForeign([]*Value{v})); err != nil {
		v.Release()
		return nil, err
	}
	return v, nil
}

func (t Transfer) checkType(v *Value) error {
	if v.dtype != tfimport.DType(t.DType) {
		return diag.Errorf("the tensor %q should have type %v, but has %v", t.Key, t.DType, tfpb.DataType(v.dtype))
	}
	return nil
}
