package safetensors_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/safetensors"
)

func Example() {
	dir := saveTinyModel()
	defer func() { lo.Must0(os.RemoveAll(dir)) }()

	ctx := context.Background()
	p := lo.Must(platform.New(cpu.New(), platform.Config{}))
	defer func() { lo.Must0(p.Close(ctx)) }()
	stream := lo.Must(lo.Must(p.Device(0)).NewStream())

	checkpoint := lo.Must(safetensors.Open(dir))
	defer func() { lo.Must0(checkpoint.Close()) }()
	for _, name := range checkpoint.Names() {
		fmt.Println(name, lo.Must(checkpoint.Layout(name)))
	}
	_, err := checkpoint.Layout("bias")
	fmt.Println("no bias:", errors.Is(err, safetensors.ErrNotFound))

	weights := lo.Must(checkpoint.LoadAll(ctx, stream))
	fmt.Println("scale:", lo.Must(platform.Item[float32](ctx, stream, weights["scale"])))
	lo.Must0(platform.Free(lo.Values(weights)...))
	// Output:
	// scale f32[]
	// weight f32[2 2]
	// no bias: true
	// scale: 0.5
}

// saveTinyModel writes model.safetensors in a new folder, and returns the folder.
func saveTinyModel() string {
	const header = `{
		"weight": {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]},
		"scale":  {"dtype": "F32", "shape": [],     "data_offsets": [16, 20]}
	}`
	file := binary.LittleEndian.AppendUint64(nil, uint64(len(header)))
	file = append(file, header...)
	file = append(file, kernel.Bytes([]float32{1, 2, 3, 4, 0.5})...)

	dir := lo.Must(os.MkdirTemp("", "model"))
	lo.Must0(os.WriteFile(filepath.Join(dir, "model.safetensors"), file, 0o600))
	return dir
}
