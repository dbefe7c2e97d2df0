package reprisefx_test

import (
	"context"
	"fmt"

	"go.uber.org/fx"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/reprisefx"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/syncgate"
)

type service struct {
	fx.In

	Platform platform.Platform
	Decoder  *runner.Runner `name:"decoder"`
	Gate     *syncgate.Gate
	WarmUp   *reprisefx.WarmUp
}

func Example() {
	app := fx.New(
		fx.NopLogger,
		reprisefx.Module(),
		reprisefx.Runner("decoder"),
		reprisefx.Sim(), // only in a test
		fx.Invoke(func(s service, lc fx.Lifecycle) {
			s.WarmUp.Append("the model", func(context.Context) error {
				fmt.Println("warming", s.Decoder.Name(), "up on", s.Platform.Name(), s.Gate.Enabled())
				return nil
			})
			lc.Append(fx.StartHook(func() { fmt.Println("serving", s.Gate.Enabled()) }))
		}),
	)
	fmt.Println(app.Start(context.Background()), app.Stop(context.Background()))
	// Output:
	// warming decoder up on sim false
	// serving true
	// <nil> <nil>
}
