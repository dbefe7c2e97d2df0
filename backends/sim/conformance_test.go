package sim_test

import (
	"testing"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/conformance"
	"github.com/reprise/reprise/conformance/conformancetest"
	"github.com/reprise/reprise/platform/driver"
)

func TestConformance(t *testing.T) {
	conformancetest.Run(t, conformance.Config{Driver: func() driver.Driver { return sim.New(sim.Config{}) }, Devices: []int{0}})
}
