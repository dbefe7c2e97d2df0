package platform_test

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// roundTrip lends x, and wraps what it lent in a tensor whose release returns the loan. It then frees x.
func roundTrip(t *testing.T, r *rig.Rig, x *platform.Tensor) *platform.Tensor {
	loan := lo.Must(r.Stream.Lend(t.Context(), x, kernel.ReadWrite, 0))
	back, err := r.Stream.Wrap(t.Context(), platform.Borrowed{
		Addr: loan.Addr(), DType: x.DType(), Shape: x.Shape(), Release: func() { assert.NoError(t, loan.Return()) },
	})
	require.NoError(t, err)
	require.NoError(t, platform.Free(x))
	return back
}

func TestCloseReleasesFreedMemoryThatHoldsALoan(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	x := roundTrip(t, r, r.Vector(1))
	require.ErrorIs(t, r.Close(t.Context()), platform.ErrInvalid, "the tensor that holds the loan is live")

	for range 64 { // this is still running when x is freed
		require.NoError(t, r.Do(func(s *platform.Scope) { s.Copy(x, s.Zeros(platform.Float32, 1)) }))
	}
	require.NoError(t, platform.Free(x))
	assert.NoError(t, r.Close(t.Context()))
}
