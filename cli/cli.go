// Package cli is the reprise command line. An outside backend gets all of it by
// passing its driver to [Main] from a main package of its own.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Config adapts the command line. The zero Config is the reprise command.
type Config struct {
	// Drivers adds outside backends, as [backends.Config] does.
	Drivers []driver.Driver
	// ConformanceCode holds the suite's kernels in those backends' formats.
	ConformanceCode []kernel.Code

	// These default to the process's own.
	Args           []string
	Stdout, Stderr io.Writer
}

// The exit codes.
const (
	exitSuccess = iota
	exitFailure
	exitWrongCall
)

// Main runs a command, and returns the exit code: 0 for success, 1 for a failure and
// 2 for a wrong call.
func Main(ctx context.Context, cfg Config) int {
	a := &app{Config: cfg}
	a.Stdout = lo.CoalesceOrEmpty[io.Writer](a.Stdout, os.Stdout)
	a.Stderr = lo.CoalesceOrEmpty[io.Writer](a.Stderr, os.Stderr)

	root := &cobra.Command{
		Use:               "reprise",
		Short:             "Graph replay, sync checks and conformance for GPUs",
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRun:  func(*cobra.Command, []string) { a.parsed = true },
	}
	root.PersistentFlags().StringVar(&a.backend, "backend", "",
		"the backend: cuda, rocm, cpu or sim (default $REPRISE_BACKEND, or the first that has a GPU)")
	root.AddCommand(a.demoCommand(), a.devicesCommand(), a.conformanceCommand(), a.benchCommand(), a.onnxCommand())
	root.AddCommand(a.versionCommand())
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	if cfg.Args != nil {
		root.SetArgs(cfg.Args)
	}

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitSuccess
	}
	root.PrintErrln("reprise:", err)
	if _, wrong := errors.AsType[usageError](err); wrong || !a.parsed {
		root.PrintErrf("Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitWrongCall
	}
	return exitFailure
}

type app struct {
	Config
	backend string
	parsed  bool
}

// A usageError is a mistake in the command line or the settings.
type usageError struct{ error }

func (w usageError) Unwrap() error { return w.error }

// asUsageError makes an error a usageError if it is about a bad value.
func asUsageError(err error) error {
	if errors.Is(err, platform.ErrInvalid) {
		return usageError{err}
	}
	return err
}

func (a *app) choose() (backends.Choice, error) {
	choice, err := backends.Config{Backend: a.backend, Drivers: a.Drivers}.Choose()
	return choice, asUsageError(err)
}

// logger shows only warnings and errors, since each command prints its own progress.
func (a *app) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(a.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// printf writes text for people. It ignores errors, such as a pipe that has been closed.
func printf(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }

func writeJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
