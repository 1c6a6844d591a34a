package runner_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/runner"
	"github.com/kiln-aot/kiln/savedmodel"
	"github.com/kiln-aot/kiln/tensor"
)

// digitsBundle stands for the output of `kiln compile`, which an application would embed or open.
func digitsBundle() []byte {
	model, err := savedmodel.Open("../testdata/digits/model", savedmodel.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	var bundle bytes.Buffer
	if _, err := compiler.Compile(context.Background(), model, compiler.Options{}, &bundle); err != nil {
		log.Panic(err)
	}
	return bundle.Bytes()
}

// stroke is an 8×8 image of a vertical line.
var stroke = slices.Repeat([]float32{0, 0, 0, 16, 16, 0, 0, 0}, 8)

func Example() {
	model, err := runner.Load(digitsBundle())
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	outputs, err := model.Run(context.Background(), "serving_default", tensor.Map{"image": tensor.Of(stroke, 1, 8, 8, 1)})
	if err != nil {
		log.Print(err)
		return
	}
	probabilities, _ := tensor.Values[float32](outputs["probabilities"])
	fmt.Println("it is a", slices.Index(probabilities, slices.Max(probabilities)))
	// Output: it is a 1
}

func ExampleModel_Execute() {
	model, err := runner.Load(digitsBundle())
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	args, results := []*runner.Buffer{model.NewBuffer()}, []*runner.Buffer{model.NewBuffer()}
	probabilities := make([]float32, 10)
	err = args[0].Upload(tensor.Of(stroke, 1, 8, 8, 1))
	if err == nil {
		err = model.Execute(context.Background(), "serving_default", args, results)
	}
	if err == nil {
		err = results[0].DownloadTo(tensor.Of(probabilities, 1, 10))
	}
	fmt.Println("it is a", slices.Index(probabilities, slices.Max(probabilities)), err)
	// Output: it is a 1 <nil>
}
