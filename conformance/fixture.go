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

func (t *caseEnv) newStream() *platform.Stream {
	s, err := t.device.NewStream()
	t.noError(err)
	t.cleanup(s.Close)
	return s
}

func (t *caseEnv) newRunner(cfg runner.Config) *runner.Runner {
	cfg.Capture = cmp.Or(cfg.Capture, platform.On)
	if cfg.Logger == nil {
		cfg.Logger = slog.New(t.logs)
	}
	r, err := runner.New(t.platform, cfg)
	t.noError(err)
	t.closeLater(r.Close)
	return r
}

// closeLater gives something half of the grace period to close in, at the end.
func (t *caseEnv) closeLater(end func(context.Context) error) {
	t.cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), gracePeriod/2)
		defer cancel()
		_ = end(ctx) // it fails only if the case is stuck or the platform's Close will, and both are reported
	})
}

// own frees the tensors at the end, unless the case has done so.
func (t *caseEnv) own(out []*tensor, err error) []*tensor {
	t.cleanup(func() { _ = platform.Free(out...) })
	t.noError(err)
	return out
}

func (t *caseEnv) ownOne(x *tensor, err error) *tensor { return t.own([]*tensor{x}, err)[0] }

func upload[T kernel.Element](t *caseEnv, data []T, shape ...int) *tensor {
	return t.ownOne(platform.FromSlice(t.allowed(), t.stream, data, shape...))
}

func (t *caseEnv) vector(values ...float32) *tensor { return upload(t, values) }

func (t *caseEnv) view(x *tensor, views ...platform.View) *tensor { return t.ownOne(x.View(views...)) }

func read[T kernel.Element](t *caseEnv, s *platform.Stream, x *tensor) []T {
	data := make([]T, x.Len())
	t.noError(platform.Download(t.allowed(), s, x, data))
	return data
}

func (t *caseEnv) memory() platform.MemoryStats {
	stats, err := t.device.MemoryStats()
	t.noError(err)
	return stats
}

// single makes a step of a function from one tensor to another.
func single(f func(s *scope, x *tensor) *tensor) platform.Step {
	return func(s *scope, in []*tensor) ([]*tensor, error) { return []*tensor{f(s, in[0])}, nil }
}

// affineInto sets out to a·x + b·y + c.
func (t *caseEnv) affineInto(s *scope, out *tensor, a float32, x *tensor, b float32, y *tensor, c float32) *tensor {
	s.Launch(t.kernels.affine, platform.Cover(out.Len()), out, x, y, a, b, c, out.Len())
	return out
}

// affine returns a·x + c.
func (t *caseEnv) affine(s *scope, a float32, x *tensor, c float32) *tensor {
	return t.affineInto(s, s.Empty(platform.Float32, x.Shape()...), a, x, 0, x, c)
}

// affineStep is the step a·x + c.
func (t *caseEnv) affineStep(a, c float32) platform.Step {
	return single(func(s *scope, x *tensor) *tensor { return t.affine(s, a, x, c) })
}

// A runnerStep is a step behind a runner.
type runnerStep struct {
	t       *caseEnv
	runner  *runner.Runner
	op      string
	step    platform.Step
	buckets *runner.Buckets
}

func (t *caseEnv) stepOn(r *runner.Runner, step platform.Step) runnerStep {
	return runnerStep{t: t, runner: r, op: "step", step: step}
}

// newStep puts a step behind a new runner with the default settings.
func (t *caseEnv) newStep(step platform.Step) runnerStep {
	return t.stepOn(t.newRunner(runner.Config{}), step)
}

// sibling puts another step behind the same runner.
func (f runnerStep) sibling(op string, step platform.Step) runnerStep {
	return runnerStep{t: f.t, runner: f.runner, op: op, step: step}
}

func (f runnerStep) request(in ...*tensor) runner.Call {
	return runner.Call{Op: f.op, Inputs: in, Func: f.step, Buckets: f.buckets}
}

// try leaves the outputs and the error to the caller.
func (f runnerStep) try(ctx context.Context, s *platform.Stream, in ...*tensor) ([]*tensor, error) {
	return f.runner.Run(ctx, s, f.request(in...))
}

func (f runnerStep) on(s *platform.Stream, in ...*tensor) []*tensor {
	return f.t.own(f.try(f.t.ctx, s, in...))
}

// call returns the first output.
func (f runnerStep) call(in ...*tensor) *tensor { return f.on(f.t.stream, in...)[0] }

// callError returns the error of a call that is expected to fail.
func (f runnerStep) callError(in ...*tensor) error {
	out, err := f.try(f.t.ctx, f.t.stream, in...)
	f.t.own(out, nil)
	return err
}

// prime captures the step for tensors like these, and waits for the device.
func (f runnerStep) prime(in ...*tensor) runnerStep {
	f.on(f.t.stream, in...)
	f.t.noError(f.t.stream.Sync(f.t.allowed()))
	return f
}

func (t *caseEnv) pinned(dtype platform.DType, shape ...int) *tensor {
	return t.ownOne(t.stream.Pinned(t.ctx, dtype, shape...))
}

// do runs a step that has neither inputs nor outputs, eagerly.
func (t *caseEnv) do(on *platform.Stream, step func(*scope)) error {
	_, err := on.Run(t.ctx, func(s *scope, _ []*tensor) ([]*tensor, error) {
		step(s)
		return nil, nil
	})
	return err
}

// resultOf runs a step that has one output and no inputs, eagerly.
func (t *caseEnv) resultOf(f func(*scope) *tensor) *tensor {
	return t.own(t.stream.Run(t.ctx, func(s *scope, _ []*tensor) ([]*tensor, error) { return []*tensor{f(s)}, nil }))[0]
}

// addInPlace adds c to x in place.
func (t *caseEnv) addInPlace(s *scope, x *tensor, c float32) *tensor {
	return t.affineInto(s, x, 1, x, 0, x, c)
}

// sum returns x + y.
func (t *caseEnv) sum(s *scope, x, y *tensor) *tensor {
	return t.affineInto(s, s.Empty(platform.Float32, x.Shape()...), 1, x, 1, y, 0)
}

// product returns x × y.
func (t *caseEnv) product(s *scope, x, y *tensor) *tensor {
	out := s.Empty(platform.Float32, x.Shape()...)
	s.Launch(t.kernels.product, platform.Cover(out.Len()), out, x, y, out.Len())
	return out
}

// ramp returns from, from+1 and so on.
func ramp(from float32, n int) []float32 {
	return lo.Times(n, func(i int) float32 { return from + float32(i) })
}

// otherDevice returns a stream on a second device.
func (t *caseEnv) otherDevice() *platform.Stream {
	d, err := t.platform.Device((t.device.Index() + 1) % t.platform.DeviceCount())
	t.noError(err)
	s, err := d.NewStream()
	t.noError(err)
	return s
}
