package exec_test

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/internal/irtest"
	"github.com/reprise/reprise/platform/driver"
)

// The driver's work ends at once, but only a poll shows that.
func TestNoSpareInstanceForAReplayThatHasFinishedUnseen(t *testing.T) {
	f := newFixture(t)
	f.concurrency = 4
	g := chain(t, 8)
	e := f.compile(g)
	for range 8 {
		f.stream = lo.Must(f.stream.Device.NewStream())
		f.replay(e, g, f.newInputs(g))
	}
	assert.Equal(t, 1, f.captures)
}

func TestSpareInstanceThatCannotBeLoweredCostsOnlyAWait(t *testing.T) {
	f := newFixture(t)
	f.concurrency = 4
	g := chain(t, 8)
	e := f.compile(g)
	f.busy = true
	f.captureErr = assert.AnError
	for range 8 {
		f.stream = lo.Must(f.stream.Device.NewStream())
		f.replay(e, g, f.newInputs(g))
	}
	assert.Equal(t, 2, f.captures, "one failure stops the attempts for a while")
	assert.NoError(t, e.Err())
	assert.Contains(t, f.log.String(), "its callers take turns")

	f.captureErr = nil
	for range 100 {
		f.stream = lo.Must(f.stream.Device.NewStream())
		f.replay(e, g, f.newInputs(g))
	}
	assert.Equal(t, 2+3, f.captures)

	e.Close()
	assert.Zero(t, f.pool.Bytes())
}

func TestSpareCounterDoesNotWaitForMemory(t *testing.T) {
	f := newFixture(t)
	f.concurrency = 2
	b := irtest.New(t)
	b.Launch("check", write(b.Captured(1)))
	g := b.Graph()
	g.Nodes[0].Kernel.Asserts = true
	e := f.compile(g)
	f.busy = true
	f.replay(e, g, nil)

	// Nothing is left but a cached block that is far too large, so an ordinary allocation would wait for the device.
	f.allocate(driver.DeviceSpace, 64<<20).Ref.Free()
	f.allocErr = driver.ErrOutOfMemory
	for err := error(nil); err == nil; {
		_, err = f.stream.Device.TryAlloc(f.stream.Order, driver.DeviceSpace, 1)
	}
	f.stream = lo.Must(f.stream.Device.NewStream())
	f.replay(e, g, nil)
	assert.Equal(t, 1, f.captures)
	assert.Zero(t, f.stream.Device.SyncStats().All.Count)
}
