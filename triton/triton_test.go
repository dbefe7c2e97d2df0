package triton_test

import (
	"fmt"
	"io/fs"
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

func TestLaunchFollowsTheMetadata(t *testing.T) {
	var got *driver.Launch
	r := rig.New(t, intercept.Wrap(rig.Null(), func(c *intercept.Call, do func() error) error {
		if launch, ok := c.Command.(*driver.Launch); ok {
			got = launch
		}
		return do()
	}))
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

func TestLoadRefuses(t *testing.T) {
	const head = `{"name":"f","num_warps":4,"warp_size":32`
	for metadata, want := range map[string]error{
		head:                                 platform.ErrInvalid,
		`{}`:                                 platform.ErrInvalid,
		head + `,"num_warps":64}`:            platform.ErrInvalid,
		head + `,"shared":-1}`:               platform.ErrInvalid,
		head + `,"num_ctas":2}`:              platform.ErrUnsupported,
		head + `,"global_scratch_size":128}`: platform.ErrUnsupported,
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
	const head = `{"name":"f","num_warps":4,"warp_size":32,`
	for field, want := range map[string]string{
		`"num_ctas":2`:                   "clusters (num_ctas is 2)",
		`"launch_cooperative_grid":true`: "a cooperative launch",
		`"tensordesc_meta":[{}]`:         "tensor descriptors",
		`"global_scratch_size":128`:      "128 bytes of global scratch memory",
		`"profile_scratch_size":64`:      "64 bytes of scratch memory for the profiler",
	} {
		_, err := triton.Load(compiled(head+field+"}"), "f")
		assert.EqualError(t, err, "loading the Triton kernel f: unsupported operation: it needs "+want)
	}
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
