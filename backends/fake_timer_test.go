//go:build cgo && cuda && rocm

package backends_test

import (
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
)

func TestOnlyTimedEventsAreMadeWithTiming(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		dir := v.build(t, v.version, 0)
		r := rig.New(t, v.driver(t, dir))
		stream := r.NewStream(1)
		start := lo.Must(stream.RecordTimed(t.Context()))
		lo.Must(stream.Record(t.Context())) // the fake's clock would count this one if it had timing
		end := lo.Must(stream.RecordTimed(t.Context()))
		stream.Close()
		require.NoError(t, stream.Device().Sync(t.Context()))

		assert.Equal(t, 250*time.Microsecond, lo.Must(end.Since(start)))
		assert.NotContains(t, logIn(dir), "a destroyed stream was used 0")

		old := rig.New(t, v.driver(t, v.build(t, v.version, 0, "-DOLD")))
		_, err := old.Stream.RecordTimed(t.Context())
		assert.ErrorIs(t, err, platform.ErrUnsupported)
	})
}
