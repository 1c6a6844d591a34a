package compiler_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/runner"
	"github.com/kiln-aot/kiln/savedmodel"
)

func ExampleCompile() {
	source, err := savedmodel.Open("../testdata/digits/model", savedmodel.Options{})
	if err != nil {
		log.Fatal(err)
	}
	var bundle bytes.Buffer
	_, err = compiler.Compile(context.Background(), source, compiler.Options{Batch: []int{1, 8}}, &bundle)
	source.Close()
	if err != nil {
		log.Fatal(err)
	}

	model, err := runner.Load(bundle.Bytes())
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	for _, signature := range model.Signatures() {
		fmt.Println(signature.Key, "has", len(signature.ShapeSets), "shape sets")
	}
	// Output:
	// serve has 2 shape sets
	// serving_default has 2 shape sets
}
