package triton_test

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"testing"
	"testing/fstest"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/triton"
)

// examples/triton compiles a kernel, and launches it on a GPU.
func ExampleLoad() {
	_, err := triton.Load(os.DirFS("compiled"), "scale",
		kernel.InOut("x", kernel.Float32), kernel.Scalar("n", kernel.Int32))
	fmt.Println(err)
	// Output: loading the Triton kernel scale: open scale.json: no such file or directory
}

func compiled(metadata string) fstest.MapFS {
	return fstest.MapFS{"f.json": {Data: []byte(metadata)}, "f.ptx": {Data: []byte("code")}}
}

// recordLaunches returns a rig, and where it keeps its latest launch.
func recordLaunches(t *testing.T) (*rig.Rig, *driver.Launch) {
	latest := new(driver.Launch)
	r := rig.New(t, intercept.Wrap(rig.Null(), func(c *intercept.Call, do func() error) error {
		if launch, ok := c.Command.(*driver.Launch); ok {
			*latest = *launch
		}
		err := do()
		if c.Method == intercept.Open {
			c.Capabilities.Cooperative = true
			c.Capabilities.Clusters = true
			c.Capabilities.FlattenedKernels = true
		}
		return err
	}))
	return r, latest
}

func TestLaunchFollowsTheMetadata(t *testing.T) {
	r, got := recordLaunches(t)
	const head = `{"name":"f_0","shared":98304,`
	const nvidia = head + `"num_warps":4,"target":{"backend":"cuda","warp_size":32}`
	const amd = head + `"num_warps":2,"warp_size":64,"target":{"backend":"hip"}`
	for metadata, hidden := range map[string]int{
		nvidia + `}`:                         0,
		nvidia + `,"global_scratch_size":0}`: 1,
		nvidia + `,"global_scratch_size":0,"profile_scratch_size":0}`: 2,
		amd + `,"triton_version":"3.2.0"}`:                            0,
		amd + `,"triton_version":"3.3.1"}`:                            1,
		amd + `,"triton_version":"3.6.0","profile_scratch_size":0}`:   2,
	} {
		k := lo.Must(triton.Load(compiled(metadata), "f", kernel.Scalar("n", kernel.Int32)))
		require.NoError(t, r.Do(func(s *platform.Scope) { k.Launch(s, kernel.Dim3{X: 3}, 7) }))
		assert.Equal(t, "f_0", got.Kernel.Name)
		grid := kernel.Grid{Blocks: kernel.Dim3{X: 3}, Threads: kernel.Dim3{X: 128}, SharedBytes: 98304}
		assert.Equal(t, grid, got.Grid)
		assert.Equal(t, append([]driver.Arg{{Bits: 7}}, make([]driver.Arg, hidden)...), got.Args)
		assert.Contains(t, got.Site.String(), "triton_test.go")
		err := r.Do(func(s *platform.Scope) { k.Launch(s, kernel.Dim3{X: 3}) })
		assert.ErrorContains(t, err, "takes 1 arguments, not 0")
	}
}

func TestClustersAndScratchMemory(t *testing.T) {
	r, got := recordLaunches(t)
	const head = `{"name":"f","num_warps":4,"warp_size":32,"global_scratch_size":256,"profile_scratch_size":8`
	for fields, want := range map[string]struct {
		cluster, blocks kernel.Dim3
		cooperative     bool
	}{
		`,"num_ctas":1,"cluster_dims":[1,1,1]}`: {blocks: kernel.Dim3{X: 3, Y: 5}},
		`,"launch_cooperative_grid":true}`:      {blocks: kernel.Dim3{X: 3, Y: 5}, cooperative: true},
		`,"num_ctas":2}`:                        {cluster: kernel.Dim3{X: 2}, blocks: kernel.Dim3{X: 6, Y: 5, Z: 1}},
		`,"num_ctas":2,"cluster_dims":[1,2,1]}`: {
			cluster: kernel.Dim3{X: 1, Y: 2, Z: 1}, blocks: kernel.Dim3{X: 3, Y: 10, Z: 1},
		},
	} {
		k := lo.Must(triton.Load(compiled(head+fields), "f"))
		require.NoError(t, r.Do(func(s *platform.Scope) { k.Launch(s, kernel.Dim3{X: 3, Y: 5}) }))
		assert.Equal(t, want.blocks, got.Grid.Blocks, fields)
		assert.Equal(t, want.cluster, got.Kernel.Cluster, fields)
		assert.Equal(t, want.cooperative, got.Kernel.Cooperative, fields)
		for i, size := range []int{256, 8} {
			assert.Equal(t, want.blocks.Count()*size, got.Args[i].Layout.Span(), fields)
			assert.Zero(t, got.Args[i].Bits%driver.Alignment)
		}
		assert.NoError(t, r.Do(func(s *platform.Scope) { k.Launch(s, kernel.Dim3{}) }))
		for _, programs := range []kernel.Dim3{{X: -1}, {X: 1, Y: -1}, {X: math.MaxInt}} {
			assert.ErrorIs(t, r.Do(func(s *platform.Scope) { k.Launch(s, programs) }), platform.ErrInvalid)
		}
	}
}

func TestLaunchHoldsArgumentsToTritonsAssumptions(t *testing.T) {
	const multiple = ` {tt.divisibility = 16 : i32}`
	const named = `module {
  tt.func public @f(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32, tt.pointer_range = 32 : i32} loc("x"(#loc)), ` +
		`%rows: i32 loc("100%"(#loc)), %n: i32` + multiple + ` loc("n"(#loc))) attributes {noinline = false} {`
	const numbered = `tt.func public @f(%arg0: !tt.ptr<f32, 1>` + multiple +
		`, %arg1: i32, %arg2: i32` + multiple + `) {`
	params := []kernel.Param{
		kernel.In("x", kernel.Float32), kernel.Scalar("rows", kernel.Int32), kernel.Scalar("n", kernel.Int32),
	}
	r := rig.New(t, rig.Null())
	x := lo.Must(r.Stream.Empty(t.Context(), platform.Float32, 1<<29))
	aligned := r.View(x, platform.Slice(0, 4, 8))
	launch := func(files fs.FS, args ...any) error {
		k := lo.Must(triton.Load(files, "f", params...))
		return r.Do(func(s *platform.Scope) { k.Launch(s, kernel.Dim3{X: 1}, args...) })
	}
	const metadata = `{"name":"f","num_warps":4,"warp_size":32}`
	assert.NoError(t, launch(compiled(metadata), x, 3, 1001), "with no signature, nothing is known")

	for file, signature := range map[string]string{"f.ttgir": named, "f.ttir": numbered, "f.source": named} {
		files := compiled(metadata)
		files[file] = &fstest.MapFile{Data: []byte(signature)}
		for _, n := range []any{0, 1008, int32(-16)} {
			assert.NoError(t, launch(files, aligned, 3, n))
		}
		for _, n := range []any{1001, int32(1001)} {
			err := launch(files, aligned, 3, n)
			assert.ErrorIs(t, err, platform.ErrInvalid)
			assert.ErrorContains(t, err, "argument 2 (n)")
			assert.ErrorContains(t, err, "it is 1001, but Triton compiled the kernel for multiples of 16")
		}
		assert.ErrorContains(t, launch(files, r.View(x, platform.Slice(0, 1, 2)), 3, 16), "aligned to 4 bytes")
		assert.ErrorContains(t, launch(files, "x", 3, 16), "must be a *Tensor")
		assert.ErrorContains(t, launch(files, aligned, 3, 1.5), "must be a scalar")
		if signature == named {
			assert.ErrorContains(t, launch(files, x, 3, 16), "under 2 GiB")
		}
		_, err := triton.Load(files, "f", params[:2]...)
		assert.ErrorContains(t, err, "2 parameters are declared, but "+file+" has 3")
	}
}

func TestLoadRefuses(t *testing.T) {
	const head = `{"name":"f","num_warps":4,"warp_size":32`
	for metadata, want := range map[string]error{
		head:                                  platform.ErrInvalid,
		`{}`:                                  platform.ErrInvalid,
		head + `,"num_warps":64}`:             platform.ErrInvalid,
		head + `,"shared":-1}`:                platform.ErrInvalid,
		head + `,"num_ctas":32}`:              platform.ErrInvalid,
		head + `,"global_scratch_size":-1}`:   platform.ErrInvalid,
		head + `,"global_scratch_align":512}`: platform.ErrUnsupported,
		head + `,"tensordesc_meta":[{}]}`:     platform.ErrUnsupported,
		head + `,"num_ctas":2,"cluster_dims":[2,2,1]}`: platform.ErrInvalid,
	} {
		_, err := triton.Load(compiled(metadata), "f")
		assert.ErrorIs(t, err, want, metadata)
	}
	files := compiled(head + "}")
	delete(files, "f.ptx")
	_, err := triton.Load(files, "f")
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestLoadNamesOnlyWhatIsWrong(t *testing.T) {
	_, err := triton.Load(nil, "f")
	assert.ErrorContains(t, err, "the file system is nil")
	_, err = triton.Load(compiled("{}"), "f", kernel.In("x", kernel.Float32).AsView())
	assert.ErrorContains(t, err, "parameter x is a view")
}

func FuzzLoad(f *testing.F) {
	f.Add(`{"name":"f","num_warps":4,"warp_size":32,"shared":0,"global_scratch_size":0}`)
	f.Fuzz(func(t *testing.T, metadata string) {
		if k, err := triton.Load(compiled(metadata), "f"); err == nil {
			assert.NoError(t, rig.New(t, rig.Null()).Do(func(s *platform.Scope) { k.Launch(s, kernel.Dim3{X: 1}) }))
		}
	})
}

// A grouped product reaches its matrices through a table of addresses.
func TestIndirectTensorsAreNotInTheSignature(t *testing.T) {
	r, _ := recordLaunches(t)
	files := compiled(`{"name":"f","num_warps":4,"warp_size":32}`)
	files["f.ttir"] = &fstest.MapFile{
		Data: []byte(`tt.func public @f(%addresses: !tt.ptr<i64>, %n: i32 {tt.divisibility = 16 : i32}) {`),
	}
	k, err := triton.Load(files, "f", kernel.In("addresses", kernel.Int64),
		kernel.InOut("matrices", kernel.Float32).AsIndirect(), kernel.Scalar("n", kernel.Int32))
	require.NoError(t, err)
	addresses := lo.Must(r.Stream.Empty(t.Context(), platform.Int64, 1))
	matrices := []*platform.Tensor{r.Vector(1)}
	launch := func(n int) error {
		return r.Do(func(s *platform.Scope) { k.Launch(s, kernel.Dim3{X: 1}, addresses, matrices, n) })
	}
	require.NoError(t, launch(32))
	assert.ErrorContains(t, launch(33), "argument 2 (n)")
}
