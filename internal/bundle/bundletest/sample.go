package bundletest

import (
	"fmt"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/tensor"
)

// Sample builds a bundle with a bit of everything. Its signatures are:
//
//	serving_default  y = x * [2, 3] for batches of 2 and 4; it fails unless every x is positive
//	count            adds step to a variable that starts at 10, and gives the total; it fails above 100
//	lookup           gives the ids of words in a table that starts as {"a": 1, "b": 2}, or -1
//	insert           puts a word and its id in that table, and then fails if the id is above 100
func Sample(targets ...string) *Builder {
	b := New(targets...)
	b.Provenance = bundle.Provenance{
		Compiler: "test", ModelDigest: "sha256:00", Options: map[string]string{"precision": "f32"},
		Labels: map[string]string{"team": "vision", "build": "7"},
	}
	for i, rows := range []int{2, 4} {
		b.Cluster(fmt.Sprintf(`func f(%%x f32[%[1]d,2]) {
			%%zero = constant [0] : f32[]; %%zeros = broadcast %%zero : f32[%[1]d,2]
			%%ok = lt %%zeros %%x
			%%checked = check %%ok text="x must be positive" @"positive"
			%%w = weight : f32[2]; %%ws = broadcast %%w dims=[1] : f32[%[1]d,2]
			%%y = mul %%x %%ws @"scale"
			return %%y }`, rows), tensor.Of([]float32{2, 3}, 2))
		matrix := Spec(tensor.Float32, rows, 2)
		b.ShapeSet("serving_default", Ports{"x": matrix}, Ports{"y": matrix}, true,
			fmt.Sprintf("r1 = launch #%d r0; return r1", i))
	}

	integer := Spec(tensor.Int32)
	b.Cluster(`func f(%a i32[], %b i32[]) { %sum = add %a %b @"add"; return %sum }`)
	b.Cluster(`func f(%n i32[]) {
		%most = constant [101] : i32[]; %ok = lt %n %most
		%checked = check %ok %n text="{} is too much" @"limit"
		return }`)
	b.Variable("total", tensor.Of([]int32{10}))
	b.ShapeSet("count", Ports{"step": integer}, Ports{"total": integer}, false,
		"r1 = read #0; r2 = launch #2 r1, r0; write #0 r2; launch #3 r2; r3 = read #0; return r3")

	b.Table("ids", true, tensor.Of([]string{"a", "b"}, 2), tensor.Of([]int32{1, 2}, 2))
	b.Constant(tensor.Of([]int32{-1}))
	b.HostOp("LookupTableFindV2", nil, tensor.Int32)
	b.HostOp("LookupTableInsertV2", nil)
	b.ShapeSet("lookup", Ports{"words": Spec(tensor.String, -1)}, Ports{"ids": Spec(tensor.Int32, -1)}, false,
		"r1 = table #0; r2 = constant #0; r3 = host #0 r1, r0, r2; return r3")
	b.ShapeSet("insert", Ports{"id": integer, "word": Spec(tensor.String)}, nil, false,
		"r2 = table #0; host #1 r2, r1, r0; launch #3 r0; return")
	return b
}
