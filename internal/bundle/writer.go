package bundle

import (
	"encoding/binary"
	"io"

	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/tensor"
)

// Writer streams a bundle. It keeps none of the data that it is given, and stores equal blobs once.
// The order of the calls decides the bytes, so it serves one goroutine. After a failure it writes
// nothing more, and Err and Finish report the failure.
type Writer struct {
	out     io.Writer
	offset  int
	extents []extent
	bySum   map[Sum]Blob
	err     error
}

// NewWriter starts a bundle.
func NewWriter(out io.Writer) *Writer {
	w := &Writer{out: out, bySum: map[Sum]Blob{}}
	w.write(binary.LittleEndian.AppendUint32([]byte(Magic), FormatVersion))
	return w
}

// Add stores data.
func (w *Writer) Add(data []byte) Blob { return w.AddSummed(data, SumOf(data)) }

// AddSummed is Add for a caller that has already computed SumOf(data), on another goroutine perhaps.
func (w *Writer) AddSummed(data []byte, sum Sum) Blob {
	if blob, stored := w.bySum[sum]; stored || len(data) == 0 {
		return blob
	}
	w.pad()
	w.extents = append(w.extents, extent{offset: w.offset, size: len(data), sum: sum})
	w.write(data)
	w.bySum[sum] = Blob(len(w.extents))
	return w.bySum[sum]
}

// AddTensor stores a well-formed tensor's elements.
func (w *Writer) AddTensor(t *tensor.Tensor) Tensor {
	return Tensor{DType: t.DType(), Shape: t.Shape(), Data: w.Add(TensorBytes(t))}
}

// AddExecutable stores the parts of a device.Image, and returns its entry for Manifest.Executables.
func (w *Writer) AddExecutable(hash Hash, image device.Image) Executable {
	return Executable{
		Hash: hash, Target: image.Target, Params: image.Params, Results: image.Results,
		Plan: w.Add(image.Plan), Code: w.Add(image.Code),
	}
}

// Err returns the first failure to write, so that a long compilation can stop early.
func (w *Writer) Err() error { return w.err }

// Finish checks the manifest as a reader would, bytecode included, and completes the file.
func (w *Writer) Finish(manifest *Manifest) error {
	if w.err != nil {
		return w.err
	}
	if err := validate(manifest, w.extents); err != nil {
		return diag.At(err, "writing the bundle")
	}
	message, err := encodeManifest(manifest, w.extents)
	if err != nil {
		return diag.At(err, "writing the bundle")
	}
	data, err := message.MarshalVT()
	if err != nil {
		return diag.At(err, "writing the bundle")
	}
	w.pad()
	sum := SumOf(data)
	trailer := binary.LittleEndian.AppendUint64(nil, uint64(w.offset))
	trailer = binary.LittleEndian.AppendUint64(trailer, uint64(len(data)))
	trailer = append(append(trailer, sum[:]...), Magic...)
	w.write(data)
	w.write(trailer)
	return w.err
}

func (w *Writer) pad() { w.write(make([]byte, alignUp(w.offset)-w.offset)) }

func (w *Writer) write(data []byte) {
	if w.err == nil && len(data) > 0 {
		_, w.err = w.out.Write(data)
	}
	w.offset += len(data)
}
