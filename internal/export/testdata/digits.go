// This application reads images, and prints the digit that it sees in each.
package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"os"
	"slices"

	"app/model"
)

func main() {
	data, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	pixels := make([]float32, len(data)/4)
	if _, err := binary.Decode(data, binary.LittleEndian, pixels); err != nil {
		log.Fatal(err)
	}
	out, err := model.ServingDefault(context.Background(), model.ServingDefaultInput{Image: pixels})
	if err != nil {
		log.Fatal(err)
	}
	for row := range slices.Chunk(out.Probabilities, model.ServingDefaultOutputProbabilitiesRowSize) {
		fmt.Print(slices.Index(row, slices.Max(row)))
	}
}
