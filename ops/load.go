package ops

import (
	"context"
	"errors"
	"fmt"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Load compiles and loads every kernel of this package on a device, and starts the vendor's BLAS
// library if there is one. Each would otherwise be loaded at its first use, and on a GPU a load can
// stall every stream, so a service calls Load before it takes traffic. Calling it again loads nothing.
//
// Two kinds of code depend on the step, so only running the step loads them: the kernels that fusion
// generates at capture, and those that the BLAS library picks for the shape of a product.
func Load(ctx context.Context, device *platform.Device) error {
	if device == nil {
		return fmt.Errorf("ops.Load: %w: the device is nil", platform.ErrInvalid)
	}
	if err := device.LoadContext(ctx, allKernels...); err != nil {
		return fmt.Errorf("ops.Load: %w", err)
	}
	if err := loadBLAS(device); err != nil {
		return fmt.Errorf("ops.Load: starting the BLAS library: %w", err)
	}
	return nil
}

// loadBLAS plans a product of each type, which makes the backend load its library. It runs none.
func loadBLAS(device *platform.Device) error {
	stream, err := device.NewStream() // only a stream gives the device's capabilities
	if err != nil {
		return err
	}
	defer stream.Close()
	library := stream.Capabilities().BLAS
	if library == nil {
		return nil
	}

	const side = 256
	square := driver.Matrix{Stride: side, Alignment: kernel.MaxAlign}
	for _, dtype := range []platform.DType{platform.Float32, platform.Float16, platform.BFloat16} {
		product := driver.Product{DType: dtype, M: side, N: side, K: side, A: square, B: square}
		_, err := planProduct(device, library, product)
		if err != nil && !errors.Is(err, platform.ErrUnsupported) { // MatMul then uses the plain kernel
			return err
		}
	}
	return nil
}
