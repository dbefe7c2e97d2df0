package cpu_test

import (
	"testing"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/conformance"
	"github.com/reprise/reprise/conformance/conformancetest"
)

func TestConformance(t *testing.T) {
	conformancetest.Run(t, conformance.Config{Driver: cpu.New})
}
