package irtest

import (
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// Each runs a subtest for each of some random cases, as EachSeed does. A failure prints the function.
func Each(t *testing.T, count int, test func(t *testing.T, c *Case, answer *Answer)) {
	EachSeed(t, count, func(t *testing.T, seed uint64) {
		c, answer := Random(seed)
		defer func() {
			if t.Failed() {
				t.Log(c.Func)
			}
		}()
		test(t, c, answer)
	})
}

// EachSeed runs a subtest for each of some seeds, and names it by the seed. The environment variable KILN_GRAPHS
// replaces their count, and KILN_SEED gives the first.
func EachSeed(t *testing.T, count int, test func(t *testing.T, seed uint64)) {
	if testing.Short() {
		count = max(1, count/4)
	}
	first := setting(t, "KILN_SEED", 0)
	for i := range setting(t, "KILN_GRAPHS", count) {
		t.Run(strconv.Itoa(first+i), func(t *testing.T) { test(t, uint64(first+i)) })
	}
}

func setting(t *testing.T, variable string, otherwise int) int {
	text := os.Getenv(variable)
	if text == "" {
		return otherwise
	}
	value, err := strconv.Atoi(text)
	require.NoError(t, err, variable)
	return value
}
