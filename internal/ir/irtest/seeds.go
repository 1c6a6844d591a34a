package irtest

import (
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// Each runs a subtest, named by its seed, for each of some random cases. The environment variable
// KILN_GRAPHS replaces their count, and KILN_SEED gives the first seed. A failure prints the function.
func Each(t *testing.T, count int, test func(t *testing.T, c *Case, answer *Answer)) {
	if testing.Short() {
		count = max(1, count/4)
	}
	first := setting(t, "KILN_SEED", 0)
	for i := range setting(t, "KILN_GRAPHS", count) {
		t.Run(strconv.Itoa(first+i), func(t *testing.T) {
			c, answer := Random(uint64(first + i))
			defer func() {
				if t.Failed() {
					t.Log(c.Func)
				}
			}()
			test(t, c, answer)
		})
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
