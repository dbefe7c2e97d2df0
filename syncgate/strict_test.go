package syncgate_test

import (
	"context"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/syncgate"
)

// dot runs a step with one foreign call under a new gate.
func dot(
	t *testing.T, r *rig.Rig, cfg syncgate.Config, wrap func(context.Context) context.Context, f kernel.Foreign,
) (*syncgate.Gate, error) {
	cfg.Logger = r.Log.Logger()
	gate := lo.Must(syncgate.New(cfg))
	gate.Enable()
	return gate, gate.Check(t.Context(), func(ctx context.Context) (err error) {
		for i := 0; i < 2 && err == nil; i++ {
			_, err = r.Stream.Run(wrap(ctx), func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
				s.Foreign("dot", nil, nil, f)
				return nil, nil
			})
		}
		return err
	})
}

func TestStrictGateSeesForeignSyncs(t *testing.T) {
	d := sim.New(sim.Config{})
	r := rig.New(t, d)
	strict := syncgate.Config{Mode: platform.SyncRefuse, Strict: platform.On}

	_, err := dot(t, r, strict, context.WithoutCancel, d.Synchronize)
	var caught *platform.SyncError
	require.ErrorAs(t, err, &caught)
	assert.Equal(t, "Synchronize by dot", caught.Op)
	assert.Contains(t, caught.Site.String(), "strict_test.go:")

	_, err = dot(t, r, strict, syncgate.Allow, d.Synchronize)
	require.NoError(t, err)
	_, err = dot(t, r, strict, context.WithoutCancel, func(kernel.Native) error { return nil })
	require.NoError(t, err)
	_, err = dot(t, r, syncgate.Config{Mode: platform.SyncRefuse}, context.WithoutCancel, d.Synchronize)
	require.NoError(t, err, "it is opt-in")

	t.Setenv("REPRISE_SYNC_STRICT", "1")
	gate, err := dot(t, r, syncgate.Config{Mode: platform.SyncWarn}, context.WithoutCancel, d.Synchronize)
	require.NoError(t, err)
	require.Len(t, gate.Report(), 1)
	assert.Equal(t, 2, gate.Report()[0].Count)
	assert.Equal(t, 1, strings.Count(r.Log.String(), "Synchronize by dot"))
}

func TestNestedStepMayAllowAForeignSync(t *testing.T) {
	d := sim.New(sim.Config{})
	r := rig.New(t, d)
	gate := lo.Must(syncgate.New(syncgate.Config{Mode: platform.SyncRefuse, Strict: platform.On}))
	gate.Enable()
	require.NoError(t, gate.Check(t.Context(), func(ctx context.Context) error {
		return lo.T2(r.Stream.Run(ctx, func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
			allowed := syncgate.Allow(s.Context())
			return s.Stream().Run(allowed, func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
				s.Foreign("dot", nil, nil, d.Synchronize)
				return nil, nil
			})
		})).B
	}))
	require.Len(t, gate.Report(), 1)
	assert.True(t, gate.Report()[0].Allowed)
}

func TestStrictGateSaysWhenItIsBlind(t *testing.T) {
	r := rig.New(t, rig.Null())
	idle := func(kernel.Native) error { return nil }
	_, err := dot(t, r, syncgate.Config{Mode: platform.SyncRefuse, Strict: platform.On}, context.WithoutCancel, idle)
	require.ErrorIs(t, err, platform.ErrUnsupported)
	_, err = dot(t, r, syncgate.Config{Mode: platform.SyncWarn, Strict: platform.On}, context.WithoutCancel, idle)
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(r.Log.String(), "cannot see other libraries' syncs"))
}
