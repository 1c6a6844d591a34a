// Package images turns PNG, GIF and BMP files into the pixels that TensorFlow gives for them, and
// writes PNG files. It throws (see diag.Throw) on bad input.
package images

import (
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/tensor"
)

// checkPixels throws if an image of these dimensions is empty or past the limit.
func checkPixels(dims ...int) {
	if size := tensor.Shape(dims).Size(); size <= 0 {
		diag.Throwf("the image's dimensions %v are not positive", tensor.Shape(dims))
	} else if size > limits.ImagePixels {
		diag.Throw(limits.Exceeded("the image has %v pixels; the limit is %d", tensor.Shape(dims), limits.ImagePixels))
	}
}

func require(ok bool, format, problem string) {
	if !ok {
		diag.Throwf("invalid %s data: %s", format, problem)
	}
}
