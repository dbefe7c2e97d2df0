package ops

import (
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Load compiles and loads this package's prebuilt kernels on a device, and starts the vendor's BLAS library if there is
// one. Each would otherwise be loaded at its first use, and on a GPU a load can stall every stream, so a service calls
// Load before it takes traffic. Calling it again loads nothing.
//
// The prebuilt kernels serve every eager call of the elementwise, moving and random operations that run with the driver
// alone. All other code depends on the step's types and shapes, so only running or preparing the step loads it.
func Load(ctx context.Context, device *platform.Device) error {
	if device == nil {
		return fmt.Errorf("ops.Load: %w: the device is nil", platform.ErrInvalid)
	}
	stream, err := device.NewStream() // only a stream gives the device's capabilities
	if err != nil {
		return fmt.Errorf("ops.Load: %w", err)
	}
	defer stream.Close()
	kernels := prebuiltKernels
	if stream.Capabilities().GoBodies {
		kernels = lo.Filter(kernels, func(k *kernel.Kernel, _ int) bool { return k.Body != nil })
	}
	if err := device.LoadContext(ctx, kernels...); err != nil {
		return fmt.Errorf("ops.Load: %w", err)
	}
	if err := loadBLAS(stream); err != nil {
		return fmt.Errorf("ops.Load: starting the BLAS library: %w", err)
	}
	return nil
}

// loadBLAS plans a product of each type, which makes the backend load its library. It runs none.
func loadBLAS(stream *platform.Stream) error {
	const side = 256
	square := driver.Matrix{Stride: side, Alignment: kernel.MaxAlign}
	for _, dtype := range []platform.DType{platform.Float32, platform.Float16, platform.BFloat16} {
		product := driver.Product{DType: dtype, M: side, N: side, K: side, A: square, B: square}
		_, err := planProduct(stream, driver.BatchedProduct{Product: product, Batches: 1})
		if err != nil && !errors.Is(err, platform.ErrUnsupported) { // MatMul then does without it
			return err
		}
	}
	return nil
}
