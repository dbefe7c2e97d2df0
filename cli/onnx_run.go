package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/platform"
)

type onnxRunFlags struct {
	inputs    []string
	output    string
	precision precisionFlag
}

func (a *app) onnxRunCommand() *cobra.Command {
	var f onnxRunFlags
	cmd := &cobra.Command{
		Use:   "run MODEL --input NAME=FILE... --output DIR",
		Short: "Call a model once, from files to files",
		Args:  cobra.ExactArgs(1),
		RunE:  func(cmd *cobra.Command, args []string) error { return a.onnxRun(cmd.Context(), args[0], f) },
	}
	cmd.Flags().StringArrayVar(&f.inputs, "input", nil, "an input, as `NAME=FILE`; the file is .npy or .pb")
	cmd.Flags().StringVar(&f.output, "output", "", "write a file for each output into this `folder`")
	f.precision.addTo(cmd)
	return cmd
}

func (a *app) onnxRun(ctx context.Context, path string, f onnxRunFlags) error {
	if f.output == "" {
		return usageErrorf("--output must name a folder for the outputs")
	}
	model, err := onnx.Load(path)
	if err != nil {
		return err
	}
	inputs, err := readInputFiles(model.Info().Inputs, f.inputs)
	if err != nil {
		return err
	}
	cfg := onnx.Config{Precision: f.precision.dtype}
	return a.withSession(ctx, model, cfg, func(session *onnx.Session, stream *platform.Stream) error {
		outputs, err := session.Infer(ctx, stream, inputs)
		if err != nil {
			return err
		}
		return a.writeOutputFiles(f.output, model.Info().Outputs, outputs)
	})
}

func readInputFiles(ports []onnx.Port, flags []string) (onnx.Inputs, error) {
	paths, err := parseInputFlags(ports, flags)
	if err != nil {
		return nil, err
	}
	inputs := onnx.Inputs{}
	for _, port := range ports {
		path, given := paths[port.Name]
		if !given {
			return nil, usageErrorf("no --input gives %q; the model takes %v", port.Name, ports)
		}
		inputs[port.Name], err = readArrayFile(path)
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", port.Name, err)
		}
	}
	return inputs, nil
}

// writeOutputFiles names each file by the output's position, since a model's own names could lead anywhere.
func (a *app) writeOutputFiles(dir string, ports []onnx.Port, outputs map[string]onnx.Array) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for i, port := range ports {
		array := outputs[port.Name]
		path := filepath.Join(dir, fmt.Sprint("output_", i))
		var err error
		if array.Layout().DType() == platform.BFloat16 { // NumPy has no such type
			path += ".pb"
			err = onnx.WriteArray(path, array, port.Name)
		} else {
			path += ".npy"
			err = writeNPY(path, array)
		}
		if err != nil {
			return fmt.Errorf("output %q: %w", port.Name, err)
		}
		printf(a.Stdout, "%s  %q %v\n", path, port.Name, array.Layout())
	}
	return nil
}
