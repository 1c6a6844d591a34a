package artifacts_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/kiln-aot/kiln/artifacts"
	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/savedmodel"
)

func compileDigits() ([]byte, error) {
	source, err := savedmodel.Open("../testdata/digits/model", savedmodel.Options{})
	if err != nil {
		return nil, err
	}
	defer source.Close()
	var data bytes.Buffer
	_, err = compiler.Compile(context.Background(), source, compiler.Options{Targets: []string{"arm64", "wasm"}}, &data)
	return data.Bytes(), err
}

func Example() {
	data, err := compileDigits()
	if err != nil {
		log.Fatal(err)
	}
	bundle, err := artifacts.Load(data) // or artifacts.Open(path)
	if err != nil {
		log.Fatal(err)
	}
	defer bundle.Close()
	for _, executable := range bundle.Describe().Executables {
		fmt.Println(executable.Target)
	}
	fmt.Println("damage:", bundle.Verify())
	// Output:
	// arm64
	// wasm
	// damage: <nil>
}
