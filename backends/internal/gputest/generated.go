package gputest

import (
	"cmp"
	"maps"
	"os"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/conformance"
	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/internal/kcache"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Generated returns one source with the generated kernels of some conformance cases: a few of each family, or those of
// the cases that REPRISE_TEST_GENERATED matches.
func Generated(t *testing.T) []byte {
	t.Helper()
	var mu sync.Mutex
	var joined kernel.Code
	sources := map[string]bool{}
	collect := func(c *intercept.Call, do func() error) error {
		launch, ok := c.Command.(*driver.Launch)
		if ok && len(launch.Kernel.Code) > 0 && launch.Kernel.Code[0].Prelude != "" {
			mu.Lock()
			joined.Prelude = launch.Kernel.Code[0].Prelude
			sources[string(launch.Kernel.Code[0].Data)] = true
			mu.Unlock()
		}
		return do()
	}
	cases := cmp.Or(os.Getenv("REPRISE_TEST_GENERATED"), "^pass/fusion-(enters|follows)|^ops/(cumsum|gru$)")
	_, err := conformance.Run(t.Context(), conformance.Config{
		Driver:    func() driver.Driver { return intercept.Wrap(sim.New(sim.Config{}), collect) },
		Devices:   []int{0},
		Run:       regexp.MustCompile(cases),
		InProcess: true,
	})
	require.NoError(t, err)
	require.NotEmpty(t, sources)
	for _, source := range slices.Sorted(maps.Keys(sources)) {
		joined.Data = append(joined.Data, source...)
	}
	return kcache.Named(joined)
}
