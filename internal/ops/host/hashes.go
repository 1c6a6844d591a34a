package host

import (
	"encoding/binary"

	"github.com/dchest/siphash"
	"github.com/dgryski/go-farm"

	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

const whyHash = "it hashes bytes"

func hashOps() row.Table {
	return row.Table{
		"StringToHashBucket":       {Host: hashBuckets(legacyHash), Why: whyHash, Infer: row.SameShape},
		"StringToHashBucketFast":   {Host: hashBuckets(fingerprint), Why: whyHash, Infer: row.SameShape},
		"StringToHashBucketStrong": {Host: strongHashBuckets, Why: whyHash, Infer: row.SameShape},
		"Fingerprint": {
			Host: row.Simple(fingerprintRows), Why: whyHash,
			Infer: func(n *row.Inference) { n.SetShape(0, dimOf(n.In(0), 0), fingerprintBytes) },
		},
	}
}

const (
	fingerprintBytes = 8
	murmurFactor     = 0xc6a4a7935bd1e995
)

func fingerprint(text string) uint64 { return farm.Fingerprint64(bytesOfString(text)) }

// strongHash returns SipHash-2-4 under a key of two words.
func strongHash(key []int) func(text string) uint64 {
	ensure(len(key) == 2, "the hash key must have 2 elements, not %d", len(key))
	return func(text string) uint64 { return siphash.Hash(uint64(key[0]), uint64(key[1]), bytesOfString(text)) }
}

func shiftMix(x uint64) uint64 { return x ^ x>>47 }

// legacyHash is MurmurHash64A with TensorFlow's seed.
func legacyHash(text string) uint64 {
	const seed = 0xdecafcaffe
	data := bytesOfString(text)
	hash := seed ^ uint64(len(data))*murmurFactor
	for ; len(data) >= 8; data = data[8:] {
		hash = (hash ^ shiftMix(binary.LittleEndian.Uint64(data)*murmurFactor)*murmurFactor) * murmurFactor
	}
	if len(data) > 0 {
		var tail [8]byte
		copy(tail[:], data)
		hash = (hash ^ binary.LittleEndian.Uint64(tail[:])) * murmurFactor
	}
	return shiftMix(shiftMix(hash) * murmurFactor)
}

// chainFingerprints combines two fingerprints as TensorFlow's FingerprintCat64 does.
func chainFingerprints(first, second uint64) uint64 {
	hash := (first ^ murmurFactor ^ shiftMix(second*murmurFactor)*murmurFactor) * murmurFactor
	return shiftMix(shiftMix(hash) * murmurFactor)
}

func hashBuckets(hash func(text string) uint64) row.Kernel {
	return func(site row.Site) func(*row.Call) []row.Value {
		buckets := site.Int("num_buckets")
		ensure(buckets > 0, "num_buckets must be positive, but is %d", buckets)
		bucket := func(text string) int64 { return int64(hash(text) % uint64(buckets)) }
		return func(c *row.Call) []row.Value { return mapStrings(c, bucket) }
	}
}

func strongHashBuckets(site row.Site) func(*row.Call) []row.Value {
	return hashBuckets(strongHash(site.Ints("key")))(site)
}

func fingerprintRows(c *row.Call) []row.Value {
	input, method := batchedIn(c, 0, "data"), stringIn(c, 1, "method")
	ensure(method == "farmhash64", "the method %q is not farmhash64", method)
	rows, data := input.Shape()[0], input.Bytes()
	if input.DType() == tensor.String { // several strings in a row are hashed by way of their own fingerprints
		data = mapStrings(c, fingerprint)[0].(*tensor.Tensor).Bytes()
		if input.Shape().Size() == rows {
			return []row.Value{tensor.Of(data, rows, fingerprintBytes)}
		}
	}
	hashes := allocate[uint64](rows)
	for i := range hashes {
		width := len(data) / rows
		hashes[i] = farm.Fingerprint64(data[i*width : (i+1)*width])
	}
	return []row.Value{tensor.Of(tensors.BytesOf(hashes), rows, fingerprintBytes)}
}
