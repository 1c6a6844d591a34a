// Command digits shows an application of package runner: it reads handwritten digits with the model of
// `make demo`, and draws a few beside what the model takes them for.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/kiln-aot/kiln/runner"
	"github.com/kiln-aot/kiln/tensor"
)

const (
	side    = 8 // pixels
	classes = 10
	shown   = 4
	// shades go from a pixel of 0 to one of 16.
	shades = "   ..::-=++**##@@"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: digits BUNDLE DATA_FOLDER")
	}
	if err := run(context.Background(), os.Stdout, os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, bundle, folder string) error {
	pixels, err := read[float32](filepath.Join(folder, "inputs.npz"), "image")
	if err != nil {
		return err
	}
	labels, err := read[int64](filepath.Join(folder, "expected.npz"), "label")
	if err != nil {
		return err
	}

	model, err := runner.Open(bundle)
	if err != nil {
		return err
	}
	defer model.Close()
	outputs, err := model.Run(ctx, "serving_default", tensor.Map{"image": tensor.Of(pixels, len(labels), side, side, 1)})
	if err != nil {
		return err
	}
	probabilities, err := tensor.Values[float32](outputs["probabilities"])
	if err != nil {
		return err
	}

	right := 0
	for i, label := range labels {
		scores := probabilities[i*classes:][:classes]
		best := slices.Max(scores)
		guess := slices.Index(scores, best)
		if int64(guess) == label {
			right++
		}
		if i < shown {
			caption := fmt.Sprintf("reads as %d (%.1f%% sure); it is %d", guess, 100*best, label)
			draw(out, pixels[i*side*side:][:side*side], caption)
		}
	}
	fmt.Fprintf(out, "%d of %d held-out digits read correctly, on %s\n", right, len(labels), model.Device().Target)
	return nil
}

func read[T tensor.Element](path, key string) ([]T, error) {
	tensors, err := tensor.ReadFile(path, nil)
	if err != nil {
		return nil, err
	}
	return tensor.Values[T](tensors[key])
}

func draw(out io.Writer, image []float32, caption string) {
	for y := range side {
		for _, pixel := range image[y*side:][:side] {
			shade := shades[min(max(int(pixel), 0), len(shades)-1)]
			fmt.Fprintf(out, "%c%[1]c", shade) // a character is about twice as tall as it is wide
		}
		if y == side/2-1 {
			fmt.Fprint(out, "    ", caption)
		}
		fmt.Fprintln(out)
	}
	fmt.Fprintln(out)
}
