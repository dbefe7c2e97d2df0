package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/platform/pass"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/syncgate"
)

// BenchmarkDecode times the step at the last of some tokens. bench/llama.py makes the folder, with
// those in tokens.json, and reads the times and the logits that this leaves there.
func BenchmarkDecode(b *testing.B) {
	const positions = 256
	dir := os.Getenv("LLAMA_BENCH_MODEL")
	if dir == "" {
		b.Skip("LLAMA_BENCH_MODEL names no model folder")
	}
	var tokens []int32
	require.NoError(b, readJSON(dir, "tokens.json", &tokens))
	ctx, p := b.Context(), lo.Must(backends.Open())
	defer func() { require.NoError(b, p.Close(ctx)) }()
	stream := lo.Must(lo.Must(p.Device(0)).NewStream())
	m := lo.Must(loadModel(ctx, stream, lo.Must(readConfig(dir)), positions))
	state := lo.Must(m.newState(ctx, stream, 1))

	var last cursor
	var logits []float32
	for position, token := range tokens {
		last = cursor{1, int32(position), token}
		logits = m.readLogits(b, stream, state, last)
	}
	_, best := lo.MaxIndex(logits)

	// Each mode adds one thing to the one before.
	late := *m
	late.kernels = newKernels(m.config, m.embedding.DType())
	for _, k := range []*kernel.Kernel{late.embed, late.project, late.gate, late.accumulate, late.attend, late.choose} {
		k.Code[0].EarlyStart = false
	}
	type mode struct {
		Name   string  `json:"mode"`
		Steady float64 `json:"steady_us"`
	}
	var modes []mode
	measure := func(name string, m *model, capture platform.Switch, passes []pass.Pass) {
		r := lo.Must(runner.New(p, runner.Config{Capture: capture, Passes: pass.Config{Passes: passes}, Logger: slog.New(slog.DiscardHandler)}))
		calls := lo.Times(3, func(int) runner.Call {
			return runner.Call{Op: "decode", Inputs: lo.Must(sendCursors(ctx, stream, []cursor{last})), Resident: state, Func: m.step}
		})
		modes = append(modes, mode{name, steady(b, stream, r, calls)})
		require.EqualValues(b, best, lo.Must(platform.Item[int32](ctx, stream, lo.Must(r.Run(ctx, stream, calls[0]))[0])), name)
		require.NoError(b, r.Close(ctx))
	}
	measure("eager", &late, platform.Off, nil)
	measure("replay", &late, platform.On, []pass.Pass{})
	measure("early start", m, platform.On, []pass.Pass{})
	for i, added := range pass.Default() {
		measure(added.Name(), m, platform.On, pass.Default()[:i+1])
	}
	require.NoError(b, os.WriteFile(filepath.Join(dir, "times.json"), lo.Must(json.Marshal(modes)), 0o600))
	require.NoError(b, os.WriteFile(filepath.Join(dir, "logits.f32"), kernel.Bytes(logits), 0o600))
}

// steady returns the median microseconds a call, over bursts that end in one sync, with the gate armed.
func steady(b *testing.B, stream *platform.Stream, r *runner.Runner, calls []runner.Call) float64 {
	const bursts, length = 7, 30
	gate := lo.Must(syncgate.New(syncgate.Config{Mode: platform.SyncRefuse}))
	gate.Enable()
	times := make([]float64, bursts)
	require.NoError(b, gate.Check(b.Context(), func(ctx context.Context) error {
		for burst := range times {
			start := time.Now()
			for i := range length {
				lo.Must0(platform.Free(lo.Must(r.Run(ctx, stream, calls[i%len(calls)]))...))
			}
			lo.Must0(stream.Sync(syncgate.Allow(ctx)))
			times[burst] = time.Since(start).Seconds() * 1e6 / length
		}
		return nil
	}))
	slices.Sort(times)
	return times[bursts/2]
}
