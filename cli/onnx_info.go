package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/onnx"
)

func (a *app) onnxInfoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "info MODEL",
		Short: "Show a model's inputs, outputs and operators, and all that is unsupported",
		Args:  cobra.ExactArgs(1),
		RunE:  func(_ *cobra.Command, args []string) error { return a.onnxInfo(args[0]) },
	}
}

func (a *app) onnxInfo(path string) error {
	// No backend is used, but a misspelt one is a wrong call, as it is for every command.
	_, err := backends.Config{Backend: a.backend, Drivers: a.Drivers}.Candidates()
	if err != nil {
		return asUsageError(err)
	}
	model, err := onnx.Load(path)
	if refusal, ok := errors.AsType[*onnx.UnsupportedError](err); ok {
		writeModelInfo(a.Stdout, refusal.Info)
		return fmt.Errorf("%s needs what is listed as unsupported, so it cannot run", path)
	}
	if err != nil {
		return err
	}
	writeModelInfo(a.Stdout, model.Info())
	return nil
}

func writeModelInfo(w io.Writer, info onnx.Info) {
	row := func(label, text string) { printf(w, "%-12s %s\n", label, printable(text)) }
	row("opset", strconv.Itoa(info.Opset))
	for _, port := range info.Inputs {
		row("input", port.String()+lo.Ternary(port.OnHost, " (host value)", ""))
	}
	for _, port := range info.Outputs {
		row("output", port.String())
	}
	for _, name := range slices.Sorted(maps.Keys(info.Operators)) {
		row("operator", fmt.Sprintf("%-24s %d", name, info.Operators[name]))
	}
	for _, what := range info.Unsupported {
		row("unsupported", what)
	}
}

// printable replaces control characters with spaces, so that text from a model stays on one line and cannot drive
// the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune { return lo.Ternary(unicode.IsControl(r), ' ', r) }, text)
}
