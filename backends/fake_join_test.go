//go:build cgo && cuda && rocm

package backends_test

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/collective"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
)

func freeAddress() string {
	listener := lo.Must(net.Listen("tcp", "127.0.0.1:0"))
	lo.Must0(listener.Close())
	return listener.Addr().String()
}

// A job is ranks that meet at one address, with a fake NCCL that cannot work if NCCL_COMM_ID is set.
type job struct {
	*rig.Rig
	address, logDir string
}

func newJob(t *testing.T) job {
	v := fakeCUDA(t)
	t.Setenv("FAKE_PEERS", "1")
	r, dir := v.withExtra(t, v.version, "libnccl.so.2", "unused")
	return job{r, freeAddress(), dir}
}

func (j job) join(ctx context.Context, rank, size int, timeout time.Duration) error {
	cfg := collective.Config{Rank: rank, Size: size, Address: j.address, Timeout: timeout}
	_, err := collective.Join(ctx, j.NewStream(0), cfg)
	return err
}

func TestRanksOnOtherSubnetsGetTheIDFromRankZero(t *testing.T) {
	j := newJob(t)
	var wg sync.WaitGroup
	for rank := range 3 {
		wg.Go(func() {
			if rank == 0 {
				time.Sleep(100 * time.Millisecond)
			}
			for range 2 { // the address serves one group after another
				assert.NoError(t, j.join(t.Context(), rank, 3, time.Minute))
			}
		})
	}
	wg.Wait()
	assert.Equal(t, map[string]int{"joined by id 1": 3, "joined by id 2": 3}, lo.CountValues(logIn(j.logDir)))
}

func TestRanksThatDoNotComeAreNamed(t *testing.T) {
	j := newJob(t)
	const limit = 50 * time.Millisecond
	err := j.join(t.Context(), 0, 3, limit)
	require.ErrorIs(t, err, collective.ErrPeer)
	assert.ErrorContains(t, err, "[1 2]")
	err = j.join(t.Context(), 1, 3, limit)
	require.ErrorIs(t, err, collective.ErrPeer)
	assert.ErrorContains(t, err, "rank 0")

	for rank := range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		assert.ErrorIs(t, j.join(ctx, rank, 2, time.Minute), context.DeadlineExceeded)
		cancel()
	}
	assert.Empty(t, logIn(j.logDir))
	j.address = "no port"
	assert.ErrorIs(t, j.join(t.Context(), 1, 2, time.Minute), platform.ErrInvalid)
}

func TestRankZeroOutlastsStrayCallers(t *testing.T) {
	j := newJob(t)
	var wg sync.WaitGroup
	wg.Go(func() { assert.NoError(t, j.join(t.Context(), 0, 3, time.Minute)) })

	err := j.join(t.Context(), 1, 2, time.Minute)
	require.ErrorIs(t, err, platform.ErrInvalid)
	assert.ErrorContains(t, err, "has 3 ranks")
	for _, says := range []string{"", "GET /healthz HTTP/1.1\r\n\r\n"} {
		probe := lo.Must(net.Dial("tcp", j.address))
		t.Cleanup(func() { _ = probe.Close() })
		lo.Must(probe.Write([]byte(says)))
	}
	// Rank 1 gives up, and tries again.
	require.ErrorIs(t, j.join(t.Context(), 1, 3, 50*time.Millisecond), collective.ErrPeer)
	time.Sleep(100 * time.Millisecond)

	wg.Go(func() { assert.NoError(t, j.join(t.Context(), 1, 3, time.Minute)) })
	assert.NoError(t, j.join(t.Context(), 2, 3, time.Minute))
	wg.Wait()
}
