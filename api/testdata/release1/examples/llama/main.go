// Command llama decodes greedily with a Hugging Face Llama model, once or as a service. It is an
// fx host that uses only Reprise's public API, and brings its own kernels.
//
//	llama --model DIR --prompt "Once upon a time" --max-new-tokens 100
//	llama --model DIR --listen 8080
//
// Each sequence's last token stays on the device, so a step is enqueued before the one ahead of
// it has been read. With REPRISE_SYNC_CHECK=error, any sync but that reading is refused.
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
	"syscall"

	"github.com/samber/lo"
	"go.uber.org/dig"
	"go.uber.org/fx"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/reprisefx"
	"github.com/reprise/reprise/runner"
)

type options struct {
	model, prompt, backend, listen string
	maxNewTokens                   int
	maxBatch, maxContext, maxQueue int
	eager, json                    bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	opts, err := parseFlags(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	logger := slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: lo.Ternary(opts.listen == "", slog.LevelWarn, slog.LevelInfo)}))
	if opts.listen != "" {
		err = serve(ctx, opts, logger)
	} else {
		err = generate(ctx, opts, logger, stdout)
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
	flags.IntVar(&opts.maxNewTokens, "max-new-tokens", 64, "the most tokens to add, where a request does not say")
	flags.StringVar(&opts.backend, "backend", "", "cuda, rocm, cpu or sim (default $REPRISE_BACKEND, or by build tags)")
	flags.BoolVar(&opts.eager, "eager", false, "capture no graph")
	flags.BoolVar(&opts.json, "json", false, "print the ids and the runner's counts too, as JSON")
	flags.StringVar(&opts.listen, "listen", "", "serve HTTP at this `address`; a bare port means loopback")
	flags.IntVar(&opts.maxBatch, "max-batch", 64, "the most requests that the server decodes together")
	flags.IntVar(&opts.maxContext, "max-context", 2048, "the most tokens in a request to the server, if the model takes as many")
	flags.IntVar(&opts.maxQueue, "max-queue", 256, "the most requests that wait for a place in the batch")
	const most = 1 << 16
	switch err = flags.Parse(args); {
	case err != nil:
		return opts, err
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case opts.model == "":
		err = errors.New("--model is required")
	case opts.maxNewTokens < 0:
		err = errors.New("--max-new-tokens cannot be negative")
	case opts.maxBatch < 1 || opts.maxBatch > most || opts.maxQueue < 0 || opts.maxQueue > most || opts.maxContext < 1:
		err = fmt.Errorf("--max-batch must be 1 to %d, --max-queue 0 to %[1]d, and --max-context positive", most)
	case opts.listen != "" && opts.prompt != "":
		err = errors.New("--prompt and --listen cannot go together")
	default:
		return opts, nil
	}
	_, _ = fmt.Fprintln(stderr, err)
	flags.Usage()
	return opts, err
}

// open reads all of the model but its weights.
func (o options) open() (*config, reader, error) {
	cfg, err := readConfig(o.model)
	if err != nil {
		return nil, reader{}, err
	}
	tokenizer, err := readTokenizer(o.model)
	return cfg, reader{tokenizer, cfg.Vocabulary, cfg.Context, "the model's max_position_embeddings"}, err
}

// start returns an engine that is warm and running.
func (o options) start(ctx context.Context, cfg *config, room capacity, logger *slog.Logger, extra ...fx.Option) (e *engine, stop func() error, _ error) {
	settings := runner.Config{Hint: "pass --eager to run without graphs"}
	if o.eager {
		settings.Capture = platform.Off
	}
	app := fx.New(
		fx.NopLogger,
		fx.Supply(cfg, room, logger, reprisefx.Config{
			Backend: backends.Config{Backend: o.backend},
			Runners: map[string]runner.Config{"decoder": settings},
		}),
		reprisefx.Module(),
		reprisefx.Runner("decoder"),
		fx.Provide(newEngine),
		fx.Populate(&e),
		fx.Options(extra...),
	)
	if err := app.Start(ctx); err != nil {
		return nil, nil, dig.RootCause(err)
	}
	return e, func() error { return app.Stop(context.WithoutCancel(ctx)) }, nil
}

// generate prints the answer to the one prompt.
func generate(ctx context.Context, opts options, logger *slog.Logger, stdout io.Writer) (err error) {
	cfg, r, err := opts.open()
	if err != nil {
		return err
	}
	req, err := r.read(opts.prompt, opts.maxNewTokens)
	if err != nil {
		return err
	}
	e, stop, err := opts.start(ctx, cfg, capacity{1, len(req.prompt) + req.maxNewTokens}, logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop()) }()

	answer, err := r.answer(ctx, e, req)
	if err == nil && opts.json {
		err = json.NewEncoder(stdout).Encode(answer)
	} else if err == nil {
		_, err = fmt.Fprintln(stdout, answer.Text)
	}
	return err
}
