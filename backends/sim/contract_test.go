package sim_test

import (
	"runtime"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// bare is a device with nothing above it.
type bare struct {
	driver.Device
	a, b   driver.Stream
	memory driver.Memory
	fill   *driver.Fill
}

func newBare() bare {
	d := lo.Must(sim.New(sim.Config{}).Open(0))
	memory := lo.Must(d.Alloc(driver.DeviceSpace, 64))
	return bare{d, lo.Must(d.NewStream()), lo.Must(d.NewStream()), memory, &driver.Fill{Dst: memory.Addr, Size: 64}}
}

func (d bare) begin() driver.Capture { return lo.Must(d.Capabilities().Graphs.BeginCapture()) }

func TestBreakingTheContractIsReported(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for want, abuse := range map[string]func(bare) error{
		"nothing orders": func(d bare) error {
			lo.Must0(d.a.Submit(d.fill))
			return d.b.Submit(d.fill)
		},
		"freed while a fill": func(d bare) error {
			lo.Must0(d.a.Submit(d.fill))
			return d.Free(d.memory)
		},
		"use after free in a fill": func(d bare) error {
			lo.Must0(d.Free(d.memory))
			return d.a.Submit(d.fill)
		},
		"used a closed stream": func(d bare) error {
			lo.Must0(d.a.Close())
			return d.a.Submit(d.fill)
		},
		"while another was open": func(d bare) error {
			d.begin()
			return lo.T2(d.Capabilities().Graphs.BeginCapture()).B
		},
		"Capture.Abort came after": func(d bare) error {
			c := d.begin()
			lo.Must(c.End())
			return c.Abort()
		},
		"freed during the capture": func(d bare) error {
			c := d.begin()
			lo.Must0(d.Free(d.memory))
			return lo.T2(c.End()).B
		},
		"may still be running": func(d bare) error {
			c := d.begin()
			lo.Must(c.Add(d.fill, nil))
			g := lo.Must(c.End())
			lo.Must0(g.Launch(driver.Replay{Stream: d.a}))
			return g.Close()
		},
	} {
		assert.ErrorContains(t, abuse(newBare()), want)
	}
	if runtime.GOOS == "linux" {
		assert.ErrorContains(t, <-lo.Async(newBare().begin().Abort), "another thread")
	}
}

func TestOrderedAccessesAreNoRace(t *testing.T) {
	d := newBare()
	e := lo.Must(d.NewEvent())
	lo.Must0(d.a.Submit(d.fill))
	lo.Must0(d.a.Record(e))
	lo.Must0(d.b.Wait(e))
	assert.NoError(t, d.b.Submit(d.fill), "ordered by an event")

	lo.Must0(d.b.Record(e))
	for !lo.Must(e.Done()) {
		runtime.Gosched()
	}
	assert.NoError(t, d.a.Submit(d.fill), "ordered by the host")
}

func TestBLASTakesOnlyFloat32AndTheTwoHalfTypes(t *testing.T) {
	blas := newBare().Capabilities().BLAS
	var planned []kernel.DType
	for _, dtype := range kernel.DTypes() {
		_, err := blas.Plan(driver.Product{DType: dtype, M: 1, N: 1, K: 1})
		if err == nil {
			planned = append(planned, dtype)
		} else {
			assert.ErrorIs(t, err, driver.ErrUnsupported)
		}
	}
	assert.Equal(t, []kernel.DType{kernel.Float32, kernel.Float16, kernel.BFloat16}, planned)
}
