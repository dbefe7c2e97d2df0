// Package rig sets platforms up for the project's own tests.
package rig

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
)

// A Rig is a platform and a stream on its first device, closed with the test.
type Rig struct {
	platform.Platform
	Stream *platform.Stream
	Log    *Log
	t      testing.TB
}

// New opens a rig on d.
func New(t testing.TB, d driver.Driver) *Rig { return With(t, d, platform.Config{}) }

// With is New with settings.
func With(t testing.TB, d driver.Driver, cfg platform.Config) *Rig {
	t.Helper()
	r := &Rig{Log: new(Log), t: t}
	cfg.Logger = r.Log.Logger()
	if cfg.CacheDir == "" {
		cfg.CacheDir = t.TempDir()
	}
	var err error
	r.Platform, err = platform.New(d, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.Close(context.Background())) })
	r.Stream = r.NewStream(0)
	return r
}

// NewStream returns another stream.
func (r *Rig) NewStream(device int) *platform.Stream {
	r.t.Helper()
	d, err := r.Device(device)
	require.NoError(r.t, err)
	s, err := d.NewStream()
	require.NoError(r.t, err)
	return s
}

// Vector uploads values.
func (r *Rig) Vector(values ...float32) *platform.Tensor {
	r.t.Helper()
	t, err := platform.FromSlice(r.t.Context(), r.Stream, values)
	require.NoError(r.t, err)
	return t
}

// View returns a view of t.
func (r *Rig) View(t *platform.Tensor, views ...platform.View) *platform.Tensor {
	r.t.Helper()
	view, err := t.View(views...)
	require.NoError(r.t, err)
	return view
}

// Read downloads t.
func (r *Rig) Read(t *platform.Tensor) []float32 {
	r.t.Helper()
	values := make([]float32, t.Len())
	require.NoError(r.t, platform.Download(r.t.Context(), r.Stream, t, values))
	return values
}

// Do runs a step that returns nothing.
func (r *Rig) Do(step func(*platform.Scope)) error {
	_, err := r.Stream.Run(r.t.Context(), func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
		step(s)
		return nil, nil
	})
	return err
}

// Memory returns the first device's figures.
func (r *Rig) Memory() platform.MemoryStats {
	r.t.Helper()
	stats, err := r.Stream.Device().MemoryStats()
	require.NoError(r.t, err)
	return stats
}

// A Log keeps what is logged to it.
type Log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

// Logger returns a logger that writes every level to l.
func (l *Log) Logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
