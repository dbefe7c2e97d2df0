//go:build cuda && cgo

package cuda_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/collective"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

// A rank is one of two processes that share the GPU, each posing as a machine of its own.
type rank struct {
	*rig.Rig
	t      *testing.T
	number int
	// The test's own line to the other rank. It reads as ended once that has exited.
	from, to *os.File
}

const rankVariable = "REPRISE_TEST_RANK"

// twoRanks runs the test again in two processes. launcher, if not nil, gives each its variables.
func twoRanks(t *testing.T, launcher func(number int) []string, body func(*rank)) {
	d := needGPU(t)
	if number, err := strconv.Atoi(os.Getenv(rankVariable)); err == nil {
		body(&rank{rig.New(t, d), t, number, os.NewFile(3, "from"), os.NewFile(4, "to")})
		return
	}
	needLibrary(t, "NCCL")
	ctx, cancel := context.WithTimeout(t.Context(), 45*time.Second)
	defer cancel()
	read0, write1 := lo.Must2(os.Pipe())
	read1, write0 := lo.Must2(os.Pipe())
	var wg sync.WaitGroup
	for number, line := range [][]*os.File{{read0, write0}, {read1, write1}} {
		child := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=40s")
		child.ExtraFiles = line
		child.Env = append(os.Environ(), fmt.Sprint(rankVariable, "=", number), fmt.Sprint("NCCL_HOSTID=rank", number),
			"NCCL_SOCKET_IFNAME=lo", "NCCL_P2P_DISABLE=1", "NCCL_SHM_DISABLE=1", "NCCL_IB_DISABLE=1")
		if launcher != nil {
			child.Env = append(child.Env, launcher(number)...)
		}
		wg.Go(func() {
			output, err := child.CombinedOutput()
			assert.NoError(t, errors.Join(err, line[0].Close(), line[1].Close()), "rank %d:\n%s", number, output)
		})
	}
	wg.Wait()
}

func (r *rank) joinByID(timeout time.Duration) *collective.Communicator {
	id := make([]byte, 128)
	if r.number == 0 {
		id = lo.Must(collective.NewID(r.Stream))
		lo.Must(r.to.Write(id))
	} else {
		lo.Must(io.ReadFull(r.from, id))
	}
	cfg := collective.Config{Rank: r.number, Size: 2, ID: id, Timeout: timeout}
	c, err := collective.Join(r.t.Context(), r.Stream, cfg)
	require.NoError(r.t, err)
	return c
}

func (r *rank) awaitOthersExit() { lo.Must(io.ReadAll(r.from)) }

// summing returns a call that all-reduces, and has been captured.
func (r *rank) summing(c *collective.Communicator) func() (*platform.Tensor, error) {
	run := lo.Must(runner.New(r, runner.Config{Pool: r.NewPool(), Logger: r.Log.Logger()}))
	call := runner.Call{Op: "sum", Inputs: []*platform.Tensor{r.Vector(float32(r.number + 1))}}
	call.Func = func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		return []*platform.Tensor{c.AllReduce(s, in[0], collective.Sum)}, nil
	}
	sum := func() (*platform.Tensor, error) {
		out, err := run.Run(r.t.Context(), r.Stream, call)
		return lo.FirstOrEmpty(out), err
	}
	for range 2 {
		assert.Equal(r.t, []float32{3}, r.Read(lo.Must(sum())))
	}
	require.Equal(r.t, 1, run.Stats().Hits)
	return sum
}

func TestRanksExchange(t *testing.T) {
	twoRanks(t, nil, func(r *rank) {
		c := r.joinByID(0)
		run := lo.Must(runner.New(r, runner.Config{Pool: r.NewPool(), Logger: r.Log.Logger()}))
		streams := []*platform.Stream{r.Stream, r.NewStream(0)}
		shapes := []shape{
			{platform.Float32, 5}, {platform.BFloat16, 7}, {platform.Float16, 7}, {platform.Float64, 3},
			{platform.Int8, 9}, {platform.Int32, 3}, {platform.Int64, 3},
			{platform.Uint8, 9}, {platform.Uint32, 3}, {platform.Uint64, 3},
			{platform.Float32, 1 << 19}, // this makes the pool grow, so that the others are lowered again
		}
		for round, each := range slices.Repeat(shapes, 3) {
			values := func(rank int) []float32 {
				return lo.Times(each.n, func(i int) float32 { return float32(round + (i+rank)%2*(10+rank)) })
			}
			combined := func(f func(a, b float32) float32) []float32 { return lo.ZipBy2(values(0), values(1), f) }
			out, err := run.Run(t.Context(), streams[round%2], runner.Call{
				Op: "all", Constants: each.dtype, Inputs: []*platform.Tensor{r.Vector(values(r.number)...)},
				Func: func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
					x := ops.Cast(s, in[0], each.dtype)
					results := []*platform.Tensor{
						c.AllReduce(s, x, collective.Sum),
						c.AllReduce(s, x, collective.Max),
						c.AllReduce(s, x, collective.Min),
						c.AllGather(s, x), c.Broadcast(s, x, 1),
					}
					for i, y := range results {
						results[i] = ops.Cast(s, y, platform.Float32)
					}
					return results, nil
				},
			})
			require.NoError(t, err)
			for i, want := range [][]float32{
				combined(func(a, b float32) float32 { return a + b }),
				combined(func(a, b float32) float32 { return max(a, b) }),
				combined(func(a, b float32) float32 { return min(a, b) }),
				append(values(0), values(1)...), values(1),
			} {
				require.True(t, slices.Equal(want, r.Read(out[i])), "output %d of round %d, on %v", i, round, each)
			}
		}
		assert.Equal(t, []int{len(shapes), 2 * len(shapes)}, []int{run.Stats().Captures, run.Stats().Hits})
		require.NoError(t, c.Close(t.Context()), "with the runner's graphs open")
		assert.Zero(t, run.Pool().Bytes(r.Stream.Device()))
	})
}

type shape struct {
	dtype platform.DType
	n     int
}

// Each ends by closing the platform with the communicator and its graph open.
func TestRanksMeetByLaunchersVariables(t *testing.T) {
	for name, variables := range map[string][]string{
		"torchrun": {"RANK", "WORLD_SIZE=2", "MASTER_ADDR=localhost"},
		"slurm": {
			"SLURM_PROCID", "SLURM_NTASKS=2", "SLURM_STEP_NODELIST=127.0.0.[1-2]",
			fmt.Sprint("SLURM_JOB_ID=", os.Getpid()),
		},
		"openmpi": {
			"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE=2", "OMPI_COMM_WORLD_LOCAL_SIZE=2",
			fmt.Sprint("PMIX_NAMESPACE=job", os.Getpid()),
		},
	} {
		t.Run(name, func(t *testing.T) {
			if name == "torchrun" {
				variables = append(variables, fmt.Sprint("MASTER_PORT=", freePort()-1))
			}
			twoRanks(t, func(number int) []string {
				return append([]string{fmt.Sprint(variables[0], "=", number)}, variables[1:]...)
			}, func(r *rank) {
				c, err := collective.Join(t.Context(), r.Stream, collective.Config{})
				require.NoError(t, err)
				assert.Equal(t, []int{r.number, 2}, []int{c.Rank(), c.Size()})
				assert.Empty(t, os.Getenv("NCCL_COMM_ID"))
				r.summing(c)
			})
		})
	}
}

func freePort() int {
	listener := lo.Must(net.Listen("tcp", "127.0.0.1:0"))
	lo.Must0(listener.Close())
	return listener.Addr().(*net.TCPAddr).Port
}

func TestRanksMissingAtJoin(t *testing.T) {
	twoRanks(t, nil, func(r *rank) {
		// Each has an address of its own, so one lacks its follower and the other its leader.
		_, err := collective.Join(t.Context(), r.Stream, collective.Config{
			Rank: r.number, Size: 2, Address: fmt.Sprint("127.0.0.1:", freePort()), Timeout: 2 * time.Second,
		})
		require.ErrorIs(t, err, collective.ErrPeer)
		assert.NotContains(t, err.Error(), "did not close")
		assert.Equal(t, []float32{1}, r.Read(r.Vector(1)))
	})
}

func TestRanksThatFailLater(t *testing.T) {
	const limit = 4 * time.Second
	for name, c := range map[string]struct {
		dies    bool
		replays int
	}{"dead": {true, 1}, "silent": {false, 1}, "silent-with-a-full-queue": {false, 1 << 16}} {
		t.Run(name, func(t *testing.T) {
			twoRanks(t, nil, func(r *rank) {
				sum := r.summing(r.joinByID(limit))
				switch {
				case r.number == 1 && c.dies:
					syscall.Exit(0)
				case r.number == 1:
					r.awaitOthersExit()
					return
				case c.dies:
					r.awaitOthersExit()
				}
				out, err := sum()
				for i := 1; i < c.replays && err == nil; i++ {
					out, err = sum()
				}
				if err == nil {
					_, err = platform.Item[float32](t.Context(), r.Stream, out)
				}
				require.ErrorIs(t, err, collective.ErrPeer)
				require.ErrorIs(t, r.Stream.Device().Health(), platform.ErrDeviceLost)
			})
		})
	}
}
