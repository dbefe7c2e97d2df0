package conformance_test

import (
	"errors"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/conformance"
	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

type call = intercept.Call

// before changes the arguments of some methods, and after changes a method's results.
func before(change func(*call), methods ...intercept.Method) intercept.Hook {
	return func(c *call, do func() error) error {
		if slices.Contains(methods, c.Method) {
			change(c)
		}
		return do()
	}
}

func after(method intercept.Method, change func(*call, error) error) intercept.Hook {
	return func(c *call, do func() error) error {
		if c.Method == method {
			return change(c, do())
		}
		return do()
	}
}

func ignoring(method intercept.Method) intercept.Hook {
	return func(c *call, do func() error) error {
		if c.Method == method {
			return nil
		}
		return do()
	}
}

func declaring(change func(*driver.Capabilities)) intercept.Hook {
	return after(intercept.Open, func(c *call, err error) error {
		change(&c.Capabilities)
		return err
	})
}

// rewriting changes the commands of one type, eager and captured.
func rewriting[C driver.Command](change func(C) driver.Command) intercept.Hook {
	return before(func(c *call) {
		if cmd, ok := c.Command.(C); ok {
			c.Command = change(cmd)
		}
	}, intercept.Submit, intercept.Add)
}

var nothing = &driver.Foreign{Func: func(kernel.Native) error { return nil }}

// afterwards runs a kernel's body, and then spoils its first argument, which it
// extends by some elements.
func afterwards(name string, extra int, spoil func(out *kernel.Arg)) intercept.Hook {
	return rewriting(func(c *driver.Launch) driver.Command {
		layout := c.Args[0].Layout
		if c.Kernel.Name != name || !layout.Contiguous() {
			return c
		}
		k, launch := *c.Kernel, *c
		launch.Kernel = &k
		launch.Args = slices.Clone(c.Args)
		launch.Args[0].Layout, _ = kernel.NewLayout(layout.DType(), layout.Len()+extra)
		k.Body = func(call *kernel.Call) {
			whole := call.Args[0]
			call.Args[0].Layout = layout
			c.Kernel.Body(call)
			spoil(&whole)
		}
		return &launch
	})
}

func TestEachBrokenDriverIsCaught(t *testing.T) {
	var firstAllocation driver.Memory
	launches := 0
	for _, c := range []struct {
		fault, caughtBy, saying string
		hook                    intercept.Hook
	}{
		{
			"stream waits are ignored",
			"device/streams-follow-events",
			"should have been held up",
			ignoring(intercept.Wait),
		},
		{"a replay's waits are ignored", "pool/replays-are-ordered-across-streams", "race",
			before(func(c *call) { c.Replay.Waits = nil }, intercept.Launch)},
		{"a replay's event is not recorded", "pool/replays-are-ordered-across-streams", "race",
			before(func(c *call) { c.Replay.Record = nil }, intercept.Launch)},
		{"events are always done", "device/async-as-declared", "should have been held up",
			after(intercept.Done, func(c *call, err error) error { c.Done = true; return err })},
		{"kernel nodes are dropped", "clone/outputs-outlive-replays", "want [2 4 6]", before(func(c *call) {
			if _, ok := c.Command.(*driver.Launch); ok {
				c.Command = nothing
			}
			c.Replay.Patches = nil
		}, intercept.Add, intercept.Launch)},
		{
			"dependencies are dropped",
			"pool/graphs-take-turns",
			"race",
			before(func(c *call) { c.After = nil }, intercept.Add),
		},
		{"arguments go stale after one launch", "clone/queued-replays-keep-their-own-tensors", "want [2]",
			before(func(c *call) {
				launches++
				if launches > 1 {
					c.Replay.Patches = nil
				}
			}, intercept.Launch)},
		{"a graph is launched twice", "clone/captured-tensor-is-written-in-place", "want [20]",
			func(c *call, do func() error) error {
				if c.Method == intercept.Launch {
					_ = do()
				}
				return do()
			}},
		{"allocations overlap", "device/allocations-are-disjoint", "want [0]",
			after(intercept.Alloc, func(c *call, err error) error {
				if c.Memory.Space == driver.DeviceSpace && firstAllocation.Size == 0 {
					firstAllocation = c.Memory
				} else if c.Memory.Space == driver.DeviceSpace && c.Memory.Size == firstAllocation.Size {
					c.Memory = firstAllocation
				}
				return err
			})},
		{"graphs are leaked", "pool/closed-graphs-leave-nothing", "keeps growing", ignoring(intercept.CloseGraph)},
		{"memory is leaked", "device/trim-returns-memory", "keeps growing", ignoring(intercept.Free)},
		{"a kernel's error is lost", "failure/illegal-address", "device lost",
			after(intercept.Done, func(c *call, err error) error { c.Done = c.Done || err != nil; return nil })},
		{"out of memory is not classified", "failure/out-of-memory", "out of memory",
			after(intercept.Alloc, func(_ *call, err error) error {
				if err != nil {
					return errors.New("error 2")
				}
				return nil
			})},
		{
			"fills are dropped",
			"clone/zeros-are-zeroed-every-time",
			"want [0 1 2]",
			rewriting(func(*driver.Fill) driver.Command { return nothing }),
		},
		{"copies drop their odd bytes", "device/transfers-of-every-size", "bytes",
			rewriting(func(c *driver.Copy) driver.Command {
				return &driver.Copy{Transfer: driver.Transfer{Dst: c.Dst, Src: c.Src, Size: max(c.Size&^3, 1)}}
			})},
		{"a strided copy drops its last element", "device/strided-transfers-are-one-command", "element",
			rewriting(func(c *driver.StridedCopy) driver.Command {
				short := *c
				short.Count--
				return &short
			})},
		{"many copies stop at 16", "clone/gaps-in-inputs-are-not-copied", "a patch changed",
			rewriting(func(c *driver.CopyMany) driver.Command {
				return &driver.CopyMany{Transfers: c.Transfers[:min(len(c.Transfers), 16)]}
			})},
		{
			"a kernel overruns its output",
			"ops/add",
			"guard",
			afterwards("ops_add", 1, func(out *kernel.Arg) { out.Store(out.Layout.Len()-1, 0) }),
		},
		{"the first of several kernels overruns", "ops/top-k", "ops_rank_f32 overwrote byte 200 of the guard",
			afterwards("ops_rank_f32", 1, func(out *kernel.Arg) { out.Store(out.Layout.Len()-1, 0) })},
		{"a kernel is a little inexact", "ops/tanh", "element",
			afterwards("ops_tanh", 0, func(out *kernel.Arg) { out.Store(0, out.Load(0)*1.00001) })},
		{"it hides that it is asynchronous", "device/async-as-declared", "want [2]",
			declaring(func(c *driver.Capabilities) { c.Async, c.Checker = false, nil })},
		{"it claims a format that it cannot load", "device/compiler-as-declared", "sim cannot load mute",
			declaring(func(c *driver.Capabilities) { c.Compiler = mute{} })},
		{"times are a thousand times too short", "device/events-time-the-device", "was held up for",
			after(intercept.Elapsed, func(c *call, err error) error { c.Elapsed /= 1000; return err })},
		{"times are a thousand times too long", "device/events-time-the-device", "the host saw",
			after(intercept.Elapsed, func(c *call, err error) error { c.Elapsed *= 1000; return err })},
		{"work never finishes", "key/second-call-hits", "did not end within 50ms",
			after(intercept.Done, func(c *call, err error) error { c.Done = false; return err })},
	} {
		t.Run(c.fault, func(t *testing.T) {
			cfg := conformance.Config{
				Driver:  func() driver.Driver { return intercept.Wrap(sim.New(sim.Config{Devices: 1}), c.hook) },
				Run:     regexp.MustCompile("^" + c.caughtBy + "$"),
				Timeout: 30 * time.Second, InProcess: true,
			}
			if c.fault == "work never finishes" {
				cfg.Timeout = 50 * time.Millisecond
			}
			report, err := conformance.Run(t.Context(), cfg)
			require.NoError(t, err)
			require.Equal(t, conformance.Tally{Failed: 1}, report.Tally)
			require.NotEmpty(t, c.saying, "any reason at all would pass")
			assert.Contains(t, report.Cases[0].Reason, c.saying)
		})
	}
}

// mute is a compiler whose output nothing loads.
type mute struct{}

func (mute) Fingerprint() (string, error) { return "mute", nil }

func (mute) Compile([]byte) (kernel.Code, error) {
	return kernel.Code{Format: "mute", Data: []byte{0}}, nil
}
