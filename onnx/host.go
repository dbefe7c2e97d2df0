package onnx

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/platform"
)

// A host computes nodes whose inputs are arrays, on a cpu platform of its own.
type host struct {
	platform platform.Platform
	stream   *platform.Stream
	limit    int
}

// newHost bounds the bytes that one node can take.
func newHost(limit int) (*host, error) {
	p, err := platform.New(cpu.New(), platform.Config{
		Logger:      slog.New(slog.DiscardHandler),
		MemoryLimit: limit,
		Debug:       platform.Debug{LaunchLog: platform.Off, SyncLaunches: platform.Off},
	})
	if err != nil {
		return nil, err
	}
	h := &host{platform: p, limit: limit}
	device, err := p.Device(0)
	if err == nil {
		h.stream, err = device.NewStream()
	}
	if err != nil {
		return nil, errors.Join(err, h.close())
	}
	return h, nil
}

func (h *host) close() error { return h.platform.Close(context.Background()) }

func (h *host) run(n *node, inputs []value) ([]value, error) {
	arrays := make([]value, len(inputs))
	for i, v := range inputs {
		arrays[i] = v
		if v.array != nil {
			arrays[i].tensor = nil // that one is on the session's device
		}
	}
	// The caller's context may be that of a recording, which this is no part of.
	ctx := context.Background()
	outputs, err := evaluate(ctx, h.stream, n, arrays, 0)
	for i, v := range outputs {
		if v.tensor == nil {
			continue
		}
		if err == nil {
			outputs[i], err = h.fetch(ctx, v.tensor)
		}
		err = errors.Join(err, platform.Free(v.tensor))
	}
	if errors.Is(err, platform.ErrOutOfMemory) {
		// It is the model that is at fault, and a runner must not take it for a shortage on the device.
		err = h.tooLarge()
	}
	if assertion, ok := errors.AsType[*platform.AssertionError](err); ok {
		_ = h.stream.Sync(ctx) // which would otherwise report it again
		err = invalid("%v", assertion)
	}
	return outputs, err
}

func (h *host) tooLarge() error {
	return fmt.Errorf("%w: it needs over %d bytes on the host, which is the limit", platform.ErrInvalid, h.limit)
}

func (h *host) fetch(ctx context.Context, t *tensor) (value, error) {
	if t.Len() > h.limit/t.DType().Size() { // a broadcast takes no memory until it is read
		return value{}, h.tooLarge()
	}
	a, err := Download(ctx, h.stream, t)
	return hostValue(a), err
}
