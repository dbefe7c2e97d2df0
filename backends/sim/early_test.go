package sim_test

import (
	"runtime"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

func launchOf(source string, optsIn, early bool) *driver.Launch {
	code := kernel.Code{Format: kernel.Source, Data: []byte(source), EarlyStart: optsIn}
	k := &kernel.Kernel{Name: "mine", Code: []kernel.Code{code}, Body: func(*kernel.Call) {}}
	return &driver.Launch{Kernel: k, Early: early}
}

func TestEarlyStartThatNothingOrdersIsARace(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	const waits, doesNotWait = "start_next(); await_inputs();", "start_next();"
	plain := launchOf(doesNotWait, false, false)
	early := launchOf(waits, true, true)
	foreign := &driver.Foreign{Func: func(kernel.Native) error { return nil }}

	for name, c := range map[string]struct {
		parents []driver.Command
		launch  *driver.Launch
		want    string
	}{
		"behind a kernel":       {[]driver.Command{plain}, early, ""},
		"behind nothing":        {nil, early, "exactly one node"},
		"behind two kernels":    {[]driver.Command{plain, plain}, early, "exactly one node"},
		"behind a fill":         {[]driver.Command{&driver.Fill{}}, early, "not a kernel"},
		"behind a foreign node": {[]driver.Command{foreign}, early, "not a kernel"},
		"without the wait":      {[]driver.Command{plain}, launchOf(doesNotWait, true, true), "never calls"},
		"without opting in":     {[]driver.Command{plain}, launchOf(waits, false, true), "never calls"},
	} {
		capture := newBare().begin()
		var after []driver.Node
		for _, parent := range c.parents {
			after = append(after, lo.Must(capture.Add(parent, nil)))
		}
		_, err := capture.Add(c.launch, after)
		if c.want == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorIs(t, err, driver.ErrDeviceLost, name)
			assert.ErrorContains(t, err, c.want, name)
		}
	}
	assert.ErrorContains(t, newBare().a.Submit(early), "outside a graph")
}
