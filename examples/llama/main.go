// Command llama decodes greedily with a Hugging Face Llama model. It is an fx host
// that uses only Reprise's public API, and brings its own kernels.
//
//	llama --model DIR --prompt "Once upon a time" --max-new-tokens 100
//
// The token and its position live on the device, so one graph serves every step.
// With REPRISE_SYNC_CHECK=error, any sync but the reading of a token is refused.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"

	"go.uber.org/dig"
	"go.uber.org/fx"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/reprisefx"
	"github.com/reprise/reprise/runner"
)

type options struct {
	model, prompt, backend string
	maxNewTokens           int
	eager, json            bool
}

type result struct {
	PromptIDs []int32 `json:"prompt_ids"`
	IDs       []int32 `json:"ids"`
	Text      string  `json:"text"`
	Captures  int     `json:"captures"`
	Hits      int     `json:"hits"`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	opts, err := parseFlags(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	logger := slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	out, err := generate(ctx, opts, fx.Supply(logger))
	if err == nil && opts.json {
		err = json.NewEncoder(stdout).Encode(out)
	} else if err == nil {
		_, err = fmt.Fprintln(stdout, out.Text)
	}
	if err == nil {
		return 0
	}
	_, _ = fmt.Fprintln(stderr, "llama:", err)
	if errors.Is(err, platform.ErrInvalid) { // a wrong backend or setting
		return 2
	}
	return 1
}

// parseFlags has told the user of any error that it returns.
func parseFlags(args []string, stderr io.Writer) (opts options, err error) {
	flags := flag.NewFlagSet("llama", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&opts.model, "model", "", "the `folder` with config.json, tokenizer.json and the safetensors")
	flags.StringVar(&opts.prompt, "prompt", "", "the `text` to continue")
	flags.IntVar(&opts.maxNewTokens, "max-new-tokens", 64, "the most tokens to add")
	flags.StringVar(&opts.backend, "backend", "", "cuda, rocm, cpu or sim (default $REPRISE_BACKEND, or by build tags)")
	flags.BoolVar(&opts.eager, "eager", false, "capture no graph")
	flags.BoolVar(&opts.json, "json", false, "print the ids and the runner's counts too, as JSON")
	switch err = flags.Parse(args); {
	case err != nil:
		return opts, err
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case opts.model == "":
		err = errors.New("--model is required")
	case opts.maxNewTokens < 0:
		err = errors.New("--max-new-tokens cannot be negative")
	default:
		return opts, nil
	}
	_, _ = fmt.Fprintln(stderr, err)
	flags.Usage()
	return opts, err
}

func generate(ctx context.Context, opts options, extra ...fx.Option) (out result, err error) {
	cfg, err := readConfig(opts.model)
	if err != nil {
		return out, err
	}
	tokenizer, err := readTokenizer(opts.model)
	if err != nil {
		return out, err
	}
	if out.PromptIDs, err = tokenizer.encode(opts.prompt); err != nil {
		return out, err
	}
	req := request{out.PromptIDs, opts.maxNewTokens}
	if err := req.fits(cfg); err != nil {
		return out, err
	}

	settings := runner.Config{Hint: "pass --eager to run without graphs"}
	if opts.eager {
		settings.Capture = platform.Off
	}
	var d *decoder
	app := fx.New(
		fx.NopLogger,
		fx.Supply(cfg, req, reprisefx.Config{
			Backend: backends.Config{Backend: opts.backend},
			Runners: map[string]runner.Config{"decoder": settings},
		}),
		reprisefx.Module(),
		reprisefx.Runner("decoder"),
		fx.Provide(newDecoder),
		fx.Populate(&d),
		fx.Options(extra...),
	)
	if err := app.Start(ctx); err != nil {
		return out, dig.RootCause(err)
	}
	defer func() { err = errors.Join(err, app.Stop(context.WithoutCancel(ctx))) }()

	if out.IDs, err = d.decode(ctx); err != nil {
		return out, err
	}
	stats := d.runner.Stats()
	out.Text, out.Captures, out.Hits = tokenizer.decode(slices.Concat(out.PromptIDs, out.IDs)), stats.Captures, stats.Hits
	return out, nil
}
