package main

import (
	"bytes"
	"debug/elf"
	"debug/gosym"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/diag"
)

// A bundle must be the same wherever it is compiled. Go fuses x*y+z on arm64, and its transcendentals
// differ between processors, so either can break that.
func TestBundlesAreTheSameOnARM64(t *testing.T) {
	if testing.Short() || runtime.GOOS != "linux" {
		t.Skip("it builds kiln for Linux on two processors")
	}
	arm := buildFor(t, "arm64")
	t.Run("arithmetic", func(t *testing.T) { assertPortableArithmetic(t, arm) })
	t.Run("bytes", func(t *testing.T) {
		kilns := [][]string{{buildFor(t, "amd64")}, {"qemu-aarch64", arm}}
		if runtime.GOARCH == "arm64" {
			kilns = [][]string{{"qemu-x86_64", kilns[0][0]}, {arm}}
		}
		for _, kiln := range kilns {
			if _, err := exec.LookPath(kiln[0]); err != nil {
				t.Skip(err)
			}
		}
		var bundles [][]byte
		for _, kiln := range kilns {
			output := filepath.Join(t.TempDir(), "digits.kiln")
			args := slices.Concat(kiln[1:], []string{"compile", "../../testdata/digits/model", "--batch", "1,8", "-o", output,
				"--target", strings.Join(backend.Targets(), ",")})
			said, err := exec.CommandContext(t.Context(), kiln[0], args...).CombinedOutput()
			require.NoError(t, err, "%s", said)
			bundles = append(bundles, diag.Must(os.ReadFile(output)))
		}
		assert.True(t, bytes.Equal(bundles[0], bundles[1]), "the bundles differ")
	})
}

func buildFor(t *testing.T, architecture string) string {
	path := filepath.Join(t.TempDir(), "kiln")
	command := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", path, ".")
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOARCH="+architecture)
	said, err := command.CombinedOutput()
	require.NoError(t, err, "%s", said)
	return path
}

var (
	inexactFunctions = regexp.MustCompile(`(?i)^(math\.(arch)?(a?(sin|cos|tan)h?|sincos|atan2|exp.*|log(|2|10|1p)|pow|hypot|` +
		`cbrt|erf.*|l?gamma)|math/cmplx\..*|runtime\.complex128div)$`)
	// These files compute nothing that goes into a bundle.
	runTimeOnly = regexp.MustCompile(`/internal/(ops/host/random\.go|bench/|compare/)`)
)

// assertPortableArithmetic looks through kiln's own code in an arm64 program for fused multiply-adds, and for
// calls to functions whose last bit depends on the processor.
func assertPortableArithmetic(t *testing.T, path string) {
	const fusedMask, fused, callMask, call = 0xff000000, 0x1f000000, 0xfc000000, 0x94000000
	file := diag.Must(elf.Open(path))
	defer file.Close()
	text := file.Section(".text")
	code, lines := diag.Must(text.Data()), gosym.NewLineTable(diag.Must(file.Section(".gopclntab").Data()), text.Addr)
	table, examined := diag.Must(gosym.NewTable(nil, lines)), 0
	for _, function := range table.Funcs {
		if source, _, _ := table.PCToLine(function.Entry); runTimeOnly.MatchString(source) ||
			!strings.HasPrefix(function.Name, "github.com/kiln-aot/kiln/") {
			continue
		}
		examined++
		for pc := function.Entry; pc < function.End; pc += 4 {
			word, fault := binary.LittleEndian.Uint32(code[pc-text.Addr:]), ""
			if word&fusedMask == fused {
				fault = "a product is fused with a sum; round it, as in float64(x*y) + z"
			} else if word&callMask == call {
				callee := table.PCToFunc(pc + uint64(int32(word<<6)>>4))
				if callee != nil && inexactFunctions.MatchString(callee.Name) {
					fault = callee.Name + " differs between processors; use package mathx"
				}
			}
			if fault != "" {
				source, line, _ := table.PCToLine(pc)
				t.Errorf("%s:%d, in %s: %s", source, line, filepath.Base(function.Name), fault)
			}
		}
	}
	assert.Greater(t, examined, 1000)
}
