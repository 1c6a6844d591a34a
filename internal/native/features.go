package native

import (
	"fmt"
	"runtime"
	"strings"

	"golang.org/x/sys/cpu"
)

// The native targets.
const (
	AVX2   = "amd64-avx2"
	AVX512 = "amd64-avx512"
	ARM64  = "arm64"
)

// Targets lists the native targets, the fastest of each architecture first.
var Targets = []string{AVX512, AVX2, ARM64}

type feature struct {
	name    string
	present *bool
}

// Package cpu reports a feature only if the operating system also saves its registers.
var features = map[string][]feature{
	AVX2: {{"AVX2", &cpu.X86.HasAVX2}, {"FMA", &cpu.X86.HasFMA}, {"BMI2", &cpu.X86.HasBMI2}},
	AVX512: {
		{"AVX-512F", &cpu.X86.HasAVX512F}, {"AVX-512BW", &cpu.X86.HasAVX512BW}, {"AVX-512DQ", &cpu.X86.HasAVX512DQ},
		{"AVX-512VL", &cpu.X86.HasAVX512VL}, {"FMA", &cpu.X86.HasFMA}, {"BMI2", &cpu.X86.HasBMI2},
	},
}

// Check reports what this machine lacks for a native target.
func Check(target string) error {
	if architecture, _, _ := strings.Cut(target, "-"); architecture != runtime.GOARCH {
		return fmt.Errorf("this machine's processor is %s", runtime.GOARCH)
	}
	var missing []string
	for _, needed := range features[target] {
		if !*needed.present {
			missing = append(missing, needed.name)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("this machine's processor lacks %s", strings.Join(missing, ", "))
	}
	return nil
}
