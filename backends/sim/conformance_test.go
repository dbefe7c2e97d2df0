package sim_test

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/conformance"
	"github.com/reprise/reprise/conformance/conformancetest"
	"github.com/reprise/reprise/platform/driver"
)

func conformanceConfig(seed uint64) conformance.Config {
	return conformance.Config{
		Driver:  func() driver.Driver { return sim.New(sim.Config{Seed: seed}) },
		Devices: []int{0},
	}
}

func TestConformance(t *testing.T) { conformancetest.Run(t, conformanceConfig(0)) }

// The seed chooses how streams and branches interleave, and how much work each poll runs. The ops group and the rest
// of the device group are left out: they take most of the suite's time, on arithmetic and on large transfers.
func TestConformanceUnderOtherSeeds(t *testing.T) {
	const groups = `^(clone|key|pool|failure|sync|assert|pass|policy|collective)/`
	const deviceOrdering = `^device/.*(wait|event|stream|idle|declared)`
	for _, seed := range []uint64{1, 2, 3} {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			cfg := conformanceConfig(seed)
			cfg.Run = regexp.MustCompile(groups + "|" + deviceOrdering)
			conformancetest.Run(t, cfg)
		})
	}
}
