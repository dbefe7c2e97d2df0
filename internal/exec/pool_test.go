package exec_test

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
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

	f.captureErr = nil
	for range 100 {
		f.stream = lo.Must(f.stream.Device.NewStream())
		f.replay(e, g, f.newInputs(g))
	}
	assert.Equal(t, 2+3, f.captures)

	e.Close()
	assert.Zero(t, f.pool.Bytes())
}
