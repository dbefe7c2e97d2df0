package bench

import (
	"slices"
	"testing"
	"time"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/internal/rig"
)

func onGPU(b *testing.B) *rig.Rig {
	b.Helper()
	choice, err := backends.Config{}.Choose()
	if err != nil || choice.Driver.Name() == cpu.Name {
		b.Skipf("this benchmark needs a GPU: %v", err)
	}
	return rig.New(b, choice.Driver)
}

// quantile returns microseconds.
func quantile(times []time.Duration, q float64) float64 {
	slices.Sort(times)
	return times[int(q*float64(len(times)-1))].Seconds() * 1e6
}

// target prints a figure beside the most that it is meant to be.
func target(b *testing.B, what string, got, most float64) {
	b.Helper()
	verdict := "met"
	if got > most {
		verdict = "MISSED"
	}
	b.Logf("%s: %.2f (at most %g: %s)", what, got, most, verdict)
}
