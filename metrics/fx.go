package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/syncgate"
)

// Module provides a [*Collector] for the platform, runners and gate of package reprisefx. While the application runs,
// the collector is registered with the application's [prometheus.Registerer], or with the default one if there is none.
func Module() fx.Option {
	return fx.Module("reprise.metrics", fx.Provide(provide), fx.Invoke(func(*Collector) {}))
}

type params struct {
	fx.In

	Lifecycle  fx.Lifecycle
	Platform   platform.Platform
	Gate       *syncgate.Gate        `optional:"true"`
	Runners    []*runner.Runner      `group:"reprise.runners"`
	Registerer prometheus.Registerer `optional:"true"`
}

func provide(p params) (*Collector, error) {
	c, err := New(Config{Platform: p.Platform, Runners: p.Runners, Gate: p.Gate})
	if err != nil {
		return nil, err
	}
	if p.Registerer == nil {
		p.Registerer = prometheus.DefaultRegisterer
	}
	register := func() error { return p.Registerer.Register(c) }
	unregister := func() { p.Registerer.Unregister(c) }
	p.Lifecycle.Append(fx.StartStopHook(register, unregister))
	return c, nil
}
