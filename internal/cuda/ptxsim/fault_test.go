package ptxsim_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/cuda/ptxsim"
)

// around puts a body where each thread has pointers to a word of its own in out and in tile.
func around(name, body string) string {
	return fmt.Sprintf(`.entry %s(.param .u64 out, .param .u64 in, .param .u64 fresh) {
		.shared .align 16 .b8 tile[4096]; .shared .align 4 .b8 loose[16];
		.reg .pred p, first, low; .reg .b32 t, b, s, x, y; .reg .b64 base, own, from, d;
		mov.u32 t, %%tid.x; mov.u32 b, %%ctaid.x; setp.eq.u32 first, t, 0; setp.lt.u32 low, t, 32;
		ld.param.u64 base, [out]; ld.param.u64 from, [in]; ld.param.u64 d, [fresh];
		mad.lo.u32 y, b, 64, t; mad.wide.u32 own, y, 4, base;
		mov.u32 s, tile; mad.lo.u32 s, t, 4, s;
		%s
	END: ret;
	}
	`, name, body)
}

// launchAround lays the three buffers side by side. The second is read-only, and nothing has written the third.
func launchAround() ptxsim.Launch {
	memory := ptxsim.NewMemory(1536)
	memory.Write(0, make([]byte, 1024))
	return shape{blocks: 2, threads: 64}.launch(
		ptxsim.Arg{Memory: memory, Size: 512},
		ptxsim.Arg{Memory: memory, Offset: 512, Size: 512, ReadOnly: true},
		ptxsim.Arg{Memory: memory, Offset: 1024, Size: 512},
	)
}

func TestFaults(t *testing.T) {
	const (
		copyIn  = "cp.async.ca.shared.global [s], [from], 4; cp.async.commit_group;"
		publish = "@!first bra END; setp.eq.u32 p, b, 0; @p st.global.u32 [base], 1; %s" +
			"atom.global.add.u32 x, [base+4], 1; ld.global.u32 x, [base];"
		readNext = "xor.b32 s, s, 4; ld.shared.u32 x, [s];"
		product  = "mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 {x, x, x, x}, {t, t}, {t}, {t, t, t, t};"
	)
	cases := []struct{ name, body, want string }{
		{"into the next buffer", "ld.global.u32 x, [own+4];", "thread 63: out of bounds: 4 bytes at offset 512 of parameter 0"},
		{"into the previous buffer", "ld.global.u8 x, [from+-1];", "offset -1 of parameter 1"},
		{"past shared memory", "st.shared.u32 [loose+16], t;", "out of bounds"},
		{"wild pointer", "cvt.u64.u32 d, t; ld.global.u32 x, [d];", "comes from no buffer"},
		{"wrong space", "mov.u64 d, tile; ld.u32 x, [d];", "comes from no buffer"},
		{"misaligned vector", "ld.global.v2.u32 {x, y}, [own];", "thread 1: misaligned: 8 bytes"},
		{"alignment not declared", "st.shared.v2.u32 [loose], {t, t};", "misaligned"},
		{"read-only", "st.global.u32 [from], t;", "parameter 1 is read-only"},
		{"fresh shared memory", "ld.shared.u32 x, [s];", "uninitialised"},
		{"another block's shared memory", "setp.eq.u32 p, b, 0; @p st.shared.u32 [s], t; ld.shared.u32 x, [s];", "uninitialised"},
		{"fresh global memory", "ld.global.u32 x, [d]; st.global.u32 [own], x;", "read memory that was not written"},
		{"fresh register", "@first mov.u32 x, 1; add.u32 x, x, 1; st.global.u32 [own], x;", "thread 1: the value is undefined"},
		{"undefined branch", "setp.eq.u32 p, x, 0; @p bra END;", "the predicate is undefined"},
		{"undefined through shared memory", "st.shared.u32 [s], x; ld.shared.u32 y, [s]; st.global.u32 [own], y;", "undefined"},
		{"undefined passed over", "@first mov.u32 x, 1; selp.u32 x, x, 0, first; st.global.u32 [own], x;", ""},
		{"undefined masked", "@first mov.u32 x, 1; setp.eq.and.u32 p, x, 1, first; @p st.global.u32 [own], x;", ""},
		{"division by zero", "div.u32 x, 1, t; st.global.u32 [own], x;", "thread 0: the value is undefined"},

		{"read after write in a warp", "st.shared.u32 [s], t;" + readNext, "race: it reads"},
		{"warp barrier", "st.shared.u32 [s], t; bar.warp.sync -1;" + readNext, ""},
		{"write after read", "st.shared.u32 [s], t; bar.sync 0; ld.shared.u32 x, [tile]; st.shared.u32 [s], 9;", "race: it writes"},
		{"warp barrier across warps", "@first st.shared.u32 [tile], t; bar.warp.sync -1; ld.shared.u32 x, [tile];", "thread 32: race"},
		{"named barrier", "@first st.shared.u32 [tile], t; @low bar.arrive 1, 64; @low ret; bar.sync 1, 64;" +
			"ld.shared.u32 x, [tile];", ""},
		{"two writers", "st.global.u32 [base], t;", "thread 1: race: it writes offset 0 of parameter 0, which thread 0 wrote"},
		{"two blocks", "@first st.global.u32 [base], b;", "thread 0 of another block"},
		{"the same value", "st.global.u32 [base], 7;", ""},
		{"neighbouring bytes", "cvt.u64.u32 d, y; add.u64 d, d, base; st.global.u8 [d], t;", ""},
		{"a byte of another's word", "st.global.u32 [own], t; @first st.global.u8 [own+5], 1;", "race"},
		{"handing over", fmt.Sprintf(publish, "membar.gl;"), ""},
		{"handing over without a fence", fmt.Sprintf(publish, ""), "race"},
		{"in place", "ld.global.u32 x, [own]; st.global.u32 [own], t;", ""},
		{"in place past the cache", "ld.global.nc.u32 x, [own]; st.global.u32 [own], t;", "ld.global.nc"},

		{"copy without a wait", copyIn + "bar.sync 0; ld.shared.u32 x, [s];", "in flight"},
		{"copy left pending", copyIn + "cp.async.wait_group 1; bar.sync 0; ld.shared.u32 x, [s];", "in flight"},
		{"copy not committed", "cp.async.ca.shared.global [s], [from], 4; cp.async.wait_group 0; ld.shared.u32 x, [s];", "in flight"},
		{"barrier before the wait", copyIn + "bar.sync 0; cp.async.wait_group 0;" + readNext, "race"},
		{"copy, wait and barrier", copyIn + "cp.async.wait_group 0; bar.sync 0;" + readNext, ""},
		{"copy over what is being read", "st.shared.u32 [s], t; bar.sync 0; ld.shared.u32 x, [tile];" + copyIn, "race"},
		{"copy of nothing from nowhere", "cp.async.ca.shared.global [s], [from+4096], 4, 0;", ""},
		{"copy from nowhere", "cp.async.ca.shared.global [s], [from+4096], 4, first;", "thread 1: out of bounds"},

		{"barrier in one warp", "@low bar.sync 0;", "only 1 of 2 warps"},
		{"barrier in one thread", "@first bar.sync 0;", "divergence"},
		{"barrier after an exit", "@first bra END; bar.sync 0;", "divergence"},
		{"two barriers", "@low bra OTHER; bar.sync 0; ret; OTHER: bar.sync 0;", "divergence"},
		{"shuffle that leaves itself out", "shfl.sync.bfly.b32 x, t, 1, 31, 0xffff;", "not among the members"},
		{"shuffle from a thread that left", "@first ret; shfl.sync.idx.b32 x, t, 0, 31, -1; st.global.u32 [own], x;", "undefined"},
		{"product in part of a warp", "@first bra END;" + product, "divergence"},
		{"uniform branch that is not", "@first bra.uni END;", "divergence"},
		{"trap", "trap;", "trapped"},
	}
	text := header
	for i, c := range cases {
		text += around(fmt.Sprint("case", i), c.body)
	}
	module := parse(t, text).module
	for i, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if err := module.Kernels[fmt.Sprint("case", i)].Run(launchAround()); c.want == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, c.want)
			}
		})
	}
}

func TestEndlessLoop(t *testing.T) {
	ptxsim.LimitSteps(t, 1000)
	err := parse(t, header+around("k", "AGAIN: bra AGAIN;")).module.Kernels["k"].Run(launchAround())
	assert.ErrorContains(t, err, "seems never to end")
}

func TestLaunchLimits(t *testing.T) {
	kernel := parse(t, header+".entry k() .maxntid 256, 1, 1 { ret; }").module.Kernels["k"]
	assert.NoError(t, kernel.Run(shape{1, 256, 163 << 10}.launch()))
	assert.ErrorContains(t, kernel.Run(shape{1, 288, 0}.launch()), "more than 256 threads")
	assert.ErrorContains(t, kernel.Run(shape{0, 32, 0}.launch()), "the grid")
	assert.ErrorContains(t, kernel.Run(shape{1, 32, 164 << 10}.launch()), "shared memory")
	assert.ErrorContains(t, kernel.Run(shape{1, 32, 0}.launch(ptxsim.Arg{})), "takes 0 parameters")
	assert.ErrorContains(t, kernel.Run(ptxsim.Launch{Grid: [3]int{1, 65536, 1}, Block: [3]int{1, 1, 1}}), "the grid")
}

func TestWhatItLacks(t *testing.T) {
	for body, want := range map[string]string{
		"dp4a.u32.u32 x, t, t, t;": "PTX line 11: the simulator lacks the instruction dp4a.u32.u32",
		"add.cc.u32 x, t, t;":      "add.cc.u32 x, t, t: the simulator lacks the modifier .cc",
		"add.u32 x, t, z;":         "z is not declared",
		"add.u32 x, t;":            "too few operands",
		"bra NOWHERE;":             "no label NOWHERE",
		"{":                        "expected a name",
	} {
		_, err := ptxsim.Parse(header + around("k", body))
		assert.ErrorContains(t, err, want)
	}
}

func TestReport(t *testing.T) {
	count := func(body string) (report ptxsim.Report) {
		launch := launchAround()
		launch.Grid[0], launch.Block[0], launch.Report = 1, 32, &report
		require.NoError(t, parse(t, header+around("k", body)).module.Kernels["k"].Run(launch))
		report.Instructions = 0
		return report
	}
	assert.Equal(t, ptxsim.Report{SharedPasses: 1, GlobalSectors: 4}, count("st.shared.u32 [s], t; st.global.u32 [own], t;"))
	assert.Equal(t, ptxsim.Report{SharedPasses: 32, BankConflicts: 31}, count("mad.lo.u32 s, t, 124, s; st.shared.u32 [s], t;"))
	assert.Equal(t, ptxsim.Report{SharedPasses: 4}, count("mad.lo.u32 s, t, 12, s; st.shared.v4.u32 [s], {t, t, t, t};"))
	assert.Equal(t, ptxsim.Report{GlobalSectors: 16, ExcessSectors: 12}, count("mad.wide.u32 d, t, 16, base; ld.global.u32 x, [d];"))
}
