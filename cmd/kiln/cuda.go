//go:build !simcuda && !nocuda && (cuda || !(linux && arm64))

package main

import _ "github.com/kiln-aot/kiln/runner/cuda"
