package compiler_test

import (
	"archive/zip"
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/artifacts"
	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/cuda/cudatest"
	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/native"
	"github.com/kiln-aot/kiln/runner"
	"github.com/kiln-aot/kiln/savedmodel"
)

var update = flag.Bool("update", false, "write the bundles of the present format version, if there are none")

// released names the recordings whose bundles are kept. Together they have loops in executables and in bytecode,
// variables, tables, lists and host ops.
var released = []string{
	"keras_lstm", "keras_perceptron", "tf1_sparse_features", "tf2_control_flow", "tf2_growing_loop",
	"tf2_shared_variable", "tf2_tables",
}

// The bundles under testdata/released were written by releases, for every target. They are never written again.
func TestReleasedBundles(t *testing.T) {
	present := fmt.Sprintf("testdata/released/format%d.zip", bundle.FormatVersion)
	if _, err := os.Stat(present); err != nil && *update {
		writeReleased(t, present)
	}
	require.FileExists(t, present)
	archives, err := filepath.Glob("testdata/released/*.zip")
	require.NoError(t, err)
	for _, path := range archives {
		archive, err := zip.OpenReader(path)
		require.NoError(t, err)
		for _, file := range archive.File {
			data, err := fs.ReadFile(archive, file.Name)
			require.NoError(t, err)
			t.Run(filepath.Base(path)+"/"+file.Name, func(t *testing.T) {
				checkReleased(t, strings.TrimSuffix(file.Name, ".kiln"), data)
			})
		}
		require.NoError(t, archive.Close())
	}
}

func checkReleased(t *testing.T, recording string, data []byte) {
	opened, err := artifacts.Load(data)
	require.NoError(t, err)
	require.NoError(t, opened.Verify())
	require.NoError(t, opened.Close())
	calls, _ := readCalls(t, unpack(t, recording))
	answers := func(t *testing.T, target string) { requireAnswers(t, load(t, data, runner.WithDevice(target)), calls) }
	for _, target := range native.Targets {
		if native.Check(target) == nil {
			answers(t, target)
		}
	}
	answers(t, "wasm")
	answers(t, "interp")
	cudatest.EachAPI(t, cudacode.SM80, func(t *testing.T, api driver.API) {
		cudatest.Install(t, api)
		answers(t, cudacode.SM80)
	})
}

func writeReleased(t *testing.T, path string) {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, name := range released {
		folder := unpack(t, name)
		options := compiler.Options{Targets: backend.Targets()}
		_, options.Shapes = readCalls(t, folder)
		w, err := archive.Create(name + ".kiln")
		require.NoError(t, err)
		_, err = w.Write(compile(t, open(t, filepath.Join(folder, "model"), savedmodel.Options{}), options))
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	require.NoError(t, os.WriteFile(path, out.Bytes(), 0o666))
}
