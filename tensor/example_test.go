package tensor_test

import (
	"fmt"
	"log"

	"github.com/kiln-aot/kiln/tensor"
)

func Example() {
	counts := tensor.Of([]int32{1, 2, 3, 4, 5, 6}, 2, 3)
	converted, err := tensor.Convert(counts, tensor.Float32)
	if err != nil {
		log.Fatal(err)
	}
	values, err := tensor.Values[float32](converted)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(converted.Spec(), values)
	// Output: float32[2,3] [1 2 3 4 5 6]
}
