package backend

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/diag"
)

// assemble returns a GPU executable's code with the cubin that ptxas makes of its text.
func assemble(ctx context.Context, code []byte, target, ptxas string) (_ []byte, err error) {
	defer diag.Catch(&err)
	program, err := exec.LookPath(ptxas)
	if err != nil {
		return nil, diag.Errorf("can't run ptxas: %w", err).
			WithHint("it comes with the CUDA toolkit; without --ptxas the driver assembles the PTX when the bundle is loaded")
	}
	text, _, err := cudacode.Split(code)
	if err != nil {
		return nil, err
	}
	folder := diag.Must(os.MkdirTemp("", "kiln-ptxas"))
	defer os.RemoveAll(folder)
	// The names are relative and fixed, since a cubin records the command that made it.
	const source, object = "kernels.ptx", "kernels.cubin"
	if err := os.WriteFile(filepath.Join(folder, source), text, 0o600); err != nil {
		return nil, err
	}
	architecture := fmt.Sprintf("--gpu-name=sm_%d", cudacode.Capability(target))
	command := exec.CommandContext(ctx, diag.Must(filepath.Abs(program)), architecture, "-o", object, source)
	command.Dir = folder
	output, err := command.CombinedOutput()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		const mostShown = 2000
		shown := bytes.TrimSpace(output[:min(len(output), mostShown)])
		return nil, diag.Errorf("ptxas failed for %s: %w\n%s", target, err, shown).
			WithHint("cuda-sm80 needs the ptxas of CUDA 11.0 or later, and cuda-sm90 that of 11.8 or later")
	}
	cubin, _ := os.ReadFile(filepath.Join(folder, object))
	joined := cudacode.Join(text, cubin)
	if _, _, err := cudacode.Split(joined); err != nil || len(cubin) == 0 {
		return nil, diag.Errorf("%s wrote no cubin", ptxas).WithHint("--ptxas must name NVIDIA's assembler")
	}
	return joined, nil
}
