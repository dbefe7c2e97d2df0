package conformance

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

// What the helpers here make is released at the end of the case.

type (
	tensor = platform.Tensor
	scope  = platform.Scope
)

func (t *trial) newStream() *platform.Stream {
	s, err := t.device.NewStream()
	t.ok(err)
	t.later(s.Close)
	return s
}

func (t *trial) newRunner(cfg runner.Config) *runner.Runner {
	cfg.Capture, cfg.Logger = cmp.Or(cfg.Capture, platform.On), cmp.Or(cfg.Logger, slog.New(t.logs))
	r, err := runner.New(t.platform, cfg)
	t.ok(err)
	t.closeLater(r.Close)
	return r
}

// closeLater gives something half of the grace period to close in, at the end.
func (t *trial) closeLater(end func(context.Context) error) {
	t.later(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), grace/2)
		defer cancel()
		_ = end(ctx) // it fails only if the case is stuck or the platform's Close will, and both are reported
	})
}

// own frees the tensors at the end, unless the case has done so.
func (t *trial) own(out []*tensor, err error) []*tensor {
	t.later(func() { _ = platform.Free(out...) })
	t.ok(err)
	return out
}

func (t *trial) ownOne(x *tensor, err error) *tensor { return t.own([]*tensor{x}, err)[0] }

func upload[T kernel.Element](t *trial, data []T, shape ...int) *tensor {
	return t.ownOne(platform.FromSlice(t.allowed(), t.stream, data, shape...))
}

func (t *trial) vector(values ...float32) *tensor { return upload(t, values) }

func (t *trial) view(x *tensor, views ...platform.View) *tensor { return t.ownOne(x.View(views...)) }

func read[T kernel.Element](t *trial, s *platform.Stream, x *tensor) []T {
	data := make([]T, x.Len())
	t.ok(platform.Download(t.allowed(), s, x, data))
	return data
}

func (t *trial) memory() platform.MemoryStats {
	stats, err := t.device.MemoryStats()
	t.ok(err)
	return stats
}

// single makes a step of a function from one tensor to another.
func single(f func(s *scope, x *tensor) *tensor) platform.Step {
	return func(s *scope, in []*tensor) ([]*tensor, error) { return []*tensor{f(s, in[0])}, nil }
}

// affineInto sets out to a·x + b·y + c.
func (t *trial) affineInto(s *scope, out *tensor, a float32, x *tensor, b float32, y *tensor, c float32) *tensor {
	s.Launch(t.kernels.affine, platform.Cover(out.Len()), out, x, y, a, b, c, out.Len())
	return out
}

// line returns a·x + c.
func (t *trial) line(s *scope, a float32, x *tensor, c float32) *tensor {
	return t.affineInto(s, s.Empty(platform.Float32, x.Shape()...), a, x, 0, x, c)
}

// lineStep is the step a·x + c.
func (t *trial) lineStep(a, c float32) platform.Step {
	return single(func(s *scope, x *tensor) *tensor { return t.line(s, a, x, c) })
}

// A subject is a step behind a runner.
type subject struct {
	t       *trial
	runner  *runner.Runner
	op      string
	step    platform.Step
	buckets *runner.Buckets
}

func (t *trial) behind(r *runner.Runner, step platform.Step) subject {
	return subject{t: t, runner: r, op: "step", step: step}
}

// subject puts a step behind a new runner with the default settings.
func (t *trial) subject(step platform.Step) subject {
	return t.behind(t.newRunner(runner.Config{}), step)
}

// sibling puts another step behind the same runner.
func (f subject) sibling(op string, step platform.Step) subject {
	return subject{t: f.t, runner: f.runner, op: op, step: step}
}

func (f subject) request(in ...*tensor) runner.Call {
	return runner.Call{Op: f.op, Inputs: in, Func: f.step, Buckets: f.buckets}
}

// try leaves the outputs and the error to the caller.
func (f subject) try(ctx context.Context, s *platform.Stream, in ...*tensor) ([]*tensor, error) {
	return f.runner.Run(ctx, s, f.request(in...))
}

func (f subject) on(s *platform.Stream, in ...*tensor) []*tensor {
	return f.t.own(f.try(f.t.ctx, s, in...))
}

// call returns the first output.
func (f subject) call(in ...*tensor) *tensor { return f.on(f.t.stream, in...)[0] }

// refusal returns the error of a call that is expected to fail.
func (f subject) refusal(in ...*tensor) error {
	out, err := f.try(f.t.ctx, f.t.stream, in...)
	f.t.own(out, nil)
	return err
}

// prime captures the subject for tensors like these, and waits for the device.
func (f subject) prime(in ...*tensor) subject {
	f.on(f.t.stream, in...)
	f.t.ok(f.t.stream.Sync(f.t.allowed()))
	return f
}

func (t *trial) pinned(dtype platform.DType, shape ...int) *tensor {
	return t.ownOne(t.stream.Pinned(t.ctx, dtype, shape...))
}

// do runs a step that has neither inputs nor outputs, eagerly.
func (t *trial) do(on *platform.Stream, step func(*scope)) error {
	_, err := on.Run(t.ctx, func(s *scope, _ []*tensor) ([]*tensor, error) {
		step(s)
		return nil, nil
	})
	return err
}

// resultOf runs a step that has one output and no inputs, eagerly.
func (t *trial) resultOf(f func(*scope) *tensor) *tensor {
	return t.own(t.stream.Run(t.ctx, func(s *scope, _ []*tensor) ([]*tensor, error) { return []*tensor{f(s)}, nil }))[0]
}

// increase adds c to x in place.
func (t *trial) increase(s *scope, x *tensor, c float32) *tensor {
	return t.affineInto(s, x, 1, x, 0, x, c)
}

// sum returns x + y.
func (t *trial) sum(s *scope, x, y *tensor) *tensor {
	return t.affineInto(s, s.Empty(platform.Float32, x.Shape()...), 1, x, 1, y, 0)
}

// product returns x × y.
func (t *trial) product(s *scope, x, y *tensor) *tensor {
	out := s.Empty(platform.Float32, x.Shape()...)
	s.Launch(t.kernels.product, platform.Cover(out.Len()), out, x, y, out.Len())
	return out
}

// ramp returns from, from+1 and so on.
func ramp(from float32, n int) []float32 {
	return lo.Times(n, func(i int) float32 { return from + float32(i) })
}

// otherDevice returns a stream on a second device.
func (t *trial) otherDevice() *platform.Stream {
	d, err := t.platform.Device((t.device.Index() + 1) % t.platform.DeviceCount())
	t.ok(err)
	s, err := d.NewStream()
	t.ok(err)
	return s
}
