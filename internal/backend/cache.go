package backend

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"github.com/kiln-aot/kiln/internal/atomicfile"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
)

// A cache entry is a file that is named by the hash of everything that went into it. It holds a
// checksum and then a cacheEntry. Entries appear by renaming and never change, so builds may share a cache.

// cacheEntry is an Executable as it is stored.
type cacheEntry struct {
	Plan, Code        []byte
	PrepareIR, IR     string
	Kernels           int
	ArenaBytes, Flops int64
}

// compilerDigest identifies this build of the compiler. A version number would not change with the source.
var compilerDigest = sync.OnceValues(func() ([]byte, error) {
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return fileDigest(path)
})

func fileDigest(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	digest := sha256.New()
	_, err = io.Copy(digest, file)
	return digest.Sum(nil), err
}

func cacheKey(hash [sha256.Size]byte, target string, options Options) (key [sha256.Size]byte, err error) {
	defer diag.Catch(&err)
	var assembler []byte
	if options.Ptxas != "" {
		assembler = diag.Must(fileDigest(diag.Must(exec.LookPath(options.Ptxas))))
	}
	disabled := slices.Compact(slices.Sorted(slices.Values(options.Passes.Disabled)))
	features := slices.Compact(slices.Sorted(slices.Values(options.GPUFeatures)))
	return sha256.Sum256(fmt.Appendf(nil, "%x %x %q %q %t %x %q %q",
		diag.Must(compilerDigest()), hash, target, options.Precision, options.StrictMath, assembler, disabled, features)), nil
}

func cachePath(hash [sha256.Size]byte, target string, options Options) (string, error) {
	key, err := cacheKey(hash, target, options)
	name := hex.EncodeToString(key[:])
	return filepath.Join(options.CacheDir, name[:2], name), diag.At(err, "identifying the compiler for the cache")
}

// checksum covers an entry's name too, so that one which was copied over another counts as damaged.
func checksum(path string, payload []byte) []byte {
	digest := sha256.New()
	digest.Write([]byte(filepath.Base(path)))
	digest.Write(payload)
	return digest.Sum(nil)
}

// readCached returns nil for an entry that is missing or damaged.
func readCached(path string) *Executable {
	data, err := os.ReadFile(path)
	if err != nil || len(data) < sha256.Size || !bytes.Equal(data[:sha256.Size], checksum(path, data[sha256.Size:])) {
		return nil
	}
	var entry cacheEntry
	if gob.NewDecoder(bytes.NewReader(data[sha256.Size:])).Decode(&entry) != nil {
		return nil
	}
	prepare, err := ir.Parse(entry.PrepareIR)
	if err != nil {
		return nil
	}
	return &Executable{
		Plan: entry.Plan, Code: entry.Code, Prepare: prepare, IR: entry.IR,
		Kernels: entry.Kernels, ArenaBytes: entry.ArenaBytes, Flops: entry.Flops,
	}
}

func writeCached(path string, e *Executable) error {
	var payload bytes.Buffer
	err := gob.NewEncoder(&payload).Encode(cacheEntry{
		Plan: e.Plan, Code: e.Code, PrepareIR: e.Prepare.String(), IR: e.IR,
		Kernels: e.Kernels, ArenaBytes: e.ArenaBytes, Flops: e.Flops,
	})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.WriteBytes(path, append(checksum(path, payload.Bytes()), payload.Bytes()...))
}
