// Package reprisefx provides Reprise to an fx application.
//
// [Module] provides the [platform.Platform], the [*syncgate.Gate] and [*WarmUp], and
// [Runner] provides a runner by name. They read a [Config], if the application has
// one. At start the warm-up hooks run and then the gate is enabled, before the
// application's own start hooks. At stop, after the application's own hooks, the
// runners are drained and closed, and then the platform.
package reprisefx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"go.uber.org/fx"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/syncgate"
)

// Config holds every setting. A logger that it leaves out defaults to the
// application's *slog.Logger, if there is one.
type Config struct {
	Backend backends.Config
	Gate    syncgate.Config
	// Runners holds the settings of the runners that need any, by name.
	Runners map[string]runner.Config
}

// Params is what the module takes from the application.
type Params struct {
	fx.In

	Lifecycle fx.Lifecycle
	Config    Config       `optional:"true"`
	Logger    *slog.Logger `optional:"true"`
	// Driver, which [Driver] and [Sim] supply, overrides the choice of backend.
	Driver driver.Driver `name:"reprise" optional:"true"`
	// Runners holds the names that were given to [Runner].
	Runners []string `group:"reprise.names"`
}

// Result is what the module gives to the application.
type Result struct {
	fx.Out

	Platform platform.Platform
	Gate     *syncgate.Gate
	WarmUp   *WarmUp
}

// Module provides the platform, the gate and the warm-up hooks. List it before the
// modules that use them.
func Module() fx.Option {
	return fx.Module("reprise",
		fx.Provide(build),
		fx.Invoke(func(platform.Platform) {}), // the hooks must exist even if nothing asks
	)
}

// Runner provides a *runner.Runner under an fx name, which is also the runner's own name. It also adds the runner to
// the value group "reprise.runners".
func Runner(name string) fx.Option {
	find := func(all runners) *runner.Runner { return all[name] }
	return fx.Options(
		fx.Supply(fx.Annotated{Group: "reprise.names", Target: name}),
		fx.Provide(fx.Annotated{Name: name, Target: find}, fx.Annotated{Group: "reprise.runners", Target: find}),
	)
}

// Driver puts the platform on d, whatever the settings and the build tags say.
func Driver(d driver.Driver) fx.Option {
	return fx.Provide(fx.Annotated{Name: "reprise", Target: func() driver.Driver { return d }})
}

// Sim puts the platform on the simulated GPU, for a test.
func Sim() fx.Option { return Driver(sim.New(sim.Config{})) }

type runners map[string]*runner.Runner

// build acquires nothing: a device gets its context when it is first used.
func build(p Params) (result Result, _ runners, err error) {
	backend, gate := p.Config.Backend, p.Config.Gate
	backend.Platform.Logger = cmp.Or(backend.Platform.Logger, p.Logger)
	gate.Logger = cmp.Or(gate.Logger, p.Logger)
	if p.Driver != nil {
		backend.Backend = p.Driver.Name()
		backend.Drivers = []driver.Driver{p.Driver}
	}
	result.Gate, err = syncgate.New(gate)
	if err != nil {
		return Result{}, nil, err
	}
	result.Platform, err = backend.Open()
	if err != nil {
		return Result{}, nil, err
	}
	all, err := newRunners(result.Platform, p)
	if err != nil {
		return Result{}, nil, err
	}
	result.WarmUp = new(WarmUp)

	// The stop hook is appended first, and by itself, so that it runs when a warm-up fails.
	p.Lifecycle.Append(fx.StopHook(func(ctx context.Context) error {
		return errors.Join(all.close(ctx), result.Platform.Close(ctx))
	}))
	p.Lifecycle.Append(fx.StartHook(func(ctx context.Context) error {
		if err := result.WarmUp.run(ctx); err != nil {
			return err
		}
		result.Gate.Enable()
		return nil
	}))
	return result, all, nil
}

func newRunners(on platform.Platform, p Params) (runners, error) {
	for name := range p.Config.Runners {
		if !slices.Contains(p.Runners, name) {
			return nil, fmt.Errorf("%w: the config has a runner %q, but the application has only %q",
				platform.ErrInvalid, name, slices.Sorted(slices.Values(p.Runners)))
		}
	}
	all := runners{}
	for _, name := range p.Runners {
		cfg := p.Config.Runners[name]
		cfg.Name = cmp.Or(cfg.Name, name)
		cfg.Logger = cmp.Or(cfg.Logger, p.Logger)
		var err error
		all[name], err = runner.New(on, cfg)
		if err != nil {
			return nil, fmt.Errorf("runner %q: %w", name, err)
		}
	}
	return all, nil
}

func (all runners) close(ctx context.Context) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(all)) {
		errs = append(errs, all[name].Close(ctx))
	}
	return errors.Join(errs...)
}
