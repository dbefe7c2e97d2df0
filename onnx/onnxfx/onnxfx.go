// Package onnxfx provides ONNX models to an fx application that has [reprisefx.Module].
//
// A model's file is read and checked while the application is built. Its session is opened and prepared among the
// warm-up hooks, before the application's own start hooks, so a large model needs a longer [fx.StartTimeout]. It is
// closed at stop, before the platform.
package onnxfx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"go.uber.org/fx"

	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/reprisefx"
	"github.com/reprise/reprise/runner"
)

// Config holds one model's settings. The zero Config is ready to use.
type Config struct {
	// Device is the index of the platform's device that the model runs on.
	Device int
	// Session says how to run it. Its runner's name defaults to the model's, and its logger to the application's
	// *slog.Logger, if there is one.
	Session onnx.Config
	// Prepare has examples to capture graphs for at start, as by [onnx.Session.Prepare].
	Prepare []onnx.Inputs
}

// params is what the module takes from the application.
type params struct {
	fx.In

	Lifecycle fx.Lifecycle
	Platform  platform.Platform
	WarmUp    *reprisefx.WarmUp
	Logger    *slog.Logger `optional:"true"`
}

// Module provides the model at path as an [*onnx.Session] under an fx name. The session's runner joins the group
// "reprise.runners", which package metrics reports on. Use it once for each model.
func Module(name, path string, cfg Config) fx.Option {
	provide := func(p params) (*onnx.Session, *runner.Runner, error) {
		session, err := build(p, name, path, cfg)
		if err != nil {
			return nil, nil, fmt.Errorf("model %q: %w", name, err)
		}
		return session, session.Runner(), nil
	}
	named := fmt.Sprintf("name:%q", name)
	return fx.Module("reprise.onnx."+name,
		fx.Provide(fx.Annotate(provide, fx.ResultTags(named, `group:"reprise.runners"`))),
		fx.Invoke(fx.Annotate(func(*onnx.Session) {}, fx.ParamTags(named))), // it opens even if nothing asks for it
	)
}

// build acquires nothing, and leaves the rest to hooks.
func build(p params, name, path string, cfg Config) (*onnx.Session, error) {
	model, err := onnx.Load(path)
	if err != nil {
		return nil, err
	}
	device, err := p.Platform.Device(cfg.Device)
	if err != nil {
		return nil, err
	}
	cfg.Session.Runner.Name = cmp.Or(cfg.Session.Runner.Name, name)
	cfg.Session.Runner.Logger = cmp.Or(cfg.Session.Runner.Logger, p.Logger)
	session, err := model.NewSession(device, cfg.Session)
	if err != nil {
		return nil, err
	}

	p.WarmUp.Append(name, func(ctx context.Context) error {
		if err := session.Open(ctx); err != nil {
			return err
		}
		if err := prepare(ctx, session, device, cfg.Prepare); err != nil {
			// The stop hook does not run after a failed warm-up.
			return errors.Join(err, session.Close(context.WithoutCancel(ctx)))
		}
		return nil
	})
	p.Lifecycle.Append(fx.StopHook(session.Close))
	return session, nil
}

func prepare(ctx context.Context, session *onnx.Session, device *platform.Device, examples []onnx.Inputs) error {
	stream, err := device.NewStream()
	if err != nil {
		return err
	}
	defer stream.Close()
	return session.Prepare(ctx, stream, examples...)
}
