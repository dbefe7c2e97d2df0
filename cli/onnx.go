package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
)

func (a *app) onnxCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "onnx",
		Short: "Describe, run, test and time ONNX models",
		// Without these two, cobra would answer a misspelt command with help and success.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(a.onnxInfoCommand(), a.onnxRunCommand(), a.onnxTestCommand(), a.onnxBenchCommand())
	return cmd
}

// A precisionFlag is the value of --precision.
type precisionFlag struct{ dtype platform.DType }

func (p *precisionFlag) addTo(cmd *cobra.Command) {
	p.dtype = platform.Float32
	cmd.Flags().Var(p, "precision", "run a float32 model in this type: f32, f16 or bf16")
}

func (p *precisionFlag) String() string { return p.dtype.String() }

func (*precisionFlag) Type() string { return "type" }

func (p *precisionFlag) Set(text string) error {
	for _, dtype := range []platform.DType{platform.Float32, platform.Float16, platform.BFloat16} {
		if text == dtype.String() {
			p.dtype = dtype
			return nil
		}
	}
	return errors.New("it must be f32, f16 or bf16")
}

// openStream returns a stream on the first device of a new platform. Release it with closePlatform.
func (a *app) openStream(ctx context.Context, d driver.Driver) (*platform.Stream, error) {
	p, err := platform.New(d, platform.Config{Logger: a.logger()})
	if err != nil {
		return nil, asUsageError(err)
	}
	device, err := p.Device(0)
	if err != nil {
		return nil, errors.Join(err, p.Close(ctx))
	}
	stream, err := device.NewStream()
	if err != nil {
		return nil, errors.Join(err, p.Close(ctx))
	}
	return stream, nil
}

// closePlatform closes the platform that a stream belongs to, even if ctx has ended.
func closePlatform(ctx context.Context, stream *platform.Stream) error {
	return stream.Device().Platform().Close(context.WithoutCancel(ctx))
}

// withSession opens a model on the chosen backend, calls use, and closes everything.
func (a *app) withSession(
	ctx context.Context, model *onnx.Model, cfg onnx.Config, use func(*onnx.Session, *platform.Stream) error,
) (err error) {
	choice, err := a.choose()
	if err != nil {
		return err
	}
	stream, err := a.openStream(ctx, choice.Driver)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closePlatform(ctx, stream)) }()

	cfg.Runner.Logger = a.logger()
	session, err := model.Open(ctx, stream.Device(), cfg)
	if err != nil {
		return asUsageError(err)
	}
	defer func() { err = errors.Join(err, session.Close(context.WithoutCancel(ctx))) }()
	return asUsageError(use(session, stream))
}

func usageErrorf(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }
