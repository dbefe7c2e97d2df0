// Command encoder embeds sentences with a Hugging Face model of the BERT family, such as all-MiniLM-L6-v2. The model,
// in model.go, is written with package ops alone.
//
//	encoder --model DIR 101,7592,2088,102 101,7632,102
//
// It has no tokenizer: each argument is a sentence's token ids. It prints a JSON array for each sentence.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

var dtypes = map[string]platform.DType{"f16": platform.Float16, "bf16": platform.BFloat16, "f32": platform.Float32}

type options struct {
	model, backend, dtype string
	sentences             []string
}

func main() {
	var opts options
	flag.StringVar(&opts.model, "model", "", "the `folder` with config.json and the safetensors")
	flag.StringVar(&opts.backend, "backend", "", "cuda, rocm, cpu or sim (default $REPRISE_BACKEND, or by build tags)")
	flag.StringVar(&opts.dtype, "dtype", "f16", "the `type` to compute in: f16, bf16 or f32")
	flag.Parse()
	opts.sentences = flag.Args()

	err := run(context.Background(), opts, os.Stdout)
	if err != nil {
		fmt.Fprintln(os.Stderr, "encoder:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options, stdout io.Writer) (err error) {
	if opts.model == "" || len(opts.sentences) == 0 {
		return errors.New("give a model and at least one sentence, as in: encoder --model DIR 101,7592,102")
	}
	dtype, known := dtypes[opts.dtype]
	if !known {
		return fmt.Errorf("--dtype is %q, but must be f16, bf16 or f32", opts.dtype)
	}
	sentences, err := parseSentences(opts.sentences)
	if err != nil {
		return err
	}

	p, err := backends.Config{Backend: opts.backend}.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close(ctx)) }()
	device, err := p.Device(0)
	if err != nil {
		return err
	}
	stream, err := device.NewStream()
	if err != nil {
		return err
	}
	m, err := loadModel(ctx, stream, opts.model, dtype)
	if err != nil {
		return err
	}
	// With RecordFirst, even the first call of a shape is a replay.
	r, err := runner.New(p, runner.Config{Name: "encoder", RecordFirst: true})
	if err != nil {
		return err
	}

	vectors, err := embedAll(ctx, r, stream, m, sentences)
	if err != nil {
		return err
	}
	for _, vector := range vectors {
		err = json.NewEncoder(stdout).Encode(vector)
		if err != nil {
			return err
		}
	}
	return nil
}

func parseSentences(args []string) ([][]int64, error) {
	sentences := make([][]int64, len(args))
	for i, arg := range args {
		for field := range strings.SplitSeq(arg, ",") {
			id, err := strconv.ParseInt(strings.TrimSpace(field), 10, 64)
			if err != nil {
				return nil, fmt.Errorf("%q is not a list of token ids, such as 101,7592,102", arg)
			}
			sentences[i] = append(sentences[i], id)
		}
	}
	return sentences, nil
}
