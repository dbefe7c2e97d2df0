//go:build cgo && (cuda || rocm)

package gpu

// #include "blas.h"
// #include "library.h"
import "C"

import (
	"fmt"
	"sync"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// maxPlans bounds the cache. Planning again gives the same plan, so it is simply emptied.
const maxPlans = 4096

// blasTypes holds the library's code for each type that it multiplies.
var blasTypes = map[kernel.DType]C.int{
	kernel.Float32:  C.GPU_BLAS_F32,
	kernel.Float16:  C.GPU_BLAS_F16,
	kernel.BFloat16: C.GPU_BLAS_BF16,
}

// A blas is one device's handle to the vendor's BLAS library, which is loaded when the first product is planned.
type blas struct {
	device  *device
	library func() (*table, error)

	mu     sync.Mutex
	native *C.gpu_blas
	plans  map[driver.BatchedProduct]driver.Plan

	multiplying sync.Mutex // serializes the products, which share the native handle
}

func newBLAS(d *device, dirs []string) *blas {
	load := func() (*table, error) {
		version := d.blasVersion(d.description.Architecture)
		lib, err := d.vendor.BLAS(version).load(dirs)
		if err != nil || d.vendor.CheckBLAS == nil {
			return lib, err
		}
		file := C.GoString(C.gpu_file_of(lib.api.functions[C.GPU_blas_workspace]))
		return lib, d.vendor.CheckBLAS(file, d.description.Architecture)
	}
	return &blas{device: d, library: sync.OnceValues(load), plans: map[driver.BatchedProduct]driver.Plan{}}
}

// blasVersion returns the newest version whose library suits both the runtime and the architecture.
func (l *library) blasVersion(architecture string) int {
	if l.vendor.NewestBLAS == nil {
		return l.version
	}
	return min(l.version, l.vendor.NewestBLAS(architecture))
}

func (b *blas) Plan(p driver.Product) (driver.Plan, error) {
	return b.PlanBatched(driver.BatchedProduct{Product: p, Batches: 1})
}

func (b *blas) PlanBatched(p driver.BatchedProduct) (driver.Plan, error) {
	lib, err := b.library()
	if err != nil {
		return driver.Plan{}, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if plan, ok := b.plans[p]; ok {
		return plan, nil
	}
	if _, ok := blasTypes[p.DType]; !ok {
		return driver.Plan{}, fmt.Errorf("%w: a product of %v", driver.ErrUnsupported, p.DType)
	}
	if err := checkBatched(lib, p); err != nil {
		return driver.Plan{}, err
	}
	if b.native == nil {
		native := &C.gpu_blas{api: lib.api}
		if err := lib.failure(C.gpu_blas_open(native)); err != nil {
			return driver.Plan{}, err
		}
		b.native = native
	}

	product := columnMajor(p)
	status := C.gpu_blas_plan(b.native, product)
	if err := planFailure(lib, p, status); err != nil {
		return driver.Plan{}, err
	}
	if len(b.plans) >= maxPlans {
		clear(b.plans)
	}
	b.plans[p] = driver.Plan{
		Workspace: int(product.choice.workspace),
		Enqueue:   func(n kernel.Native) error { return lib.failure(b.multiply(product, n)) },
	}
	return b.plans[p], nil
}

// columnMajor restates C = A × B as Cᵀ = Bᵀ × Aᵀ, which is the same memory read by columns. A bias on each row of C
// is then one on each column of Cᵀ, which is where cuBLASLt adds it.
func columnMajor(p driver.BatchedProduct) *C.gpu_product {
	matrix := func(m driver.Matrix, batchStride int) C.gpu_matrix {
		native := C.gpu_matrix{
			stride:       C.int(m.Stride),
			batch_stride: C.int64_t(batchStride),
			alignment:    C.uint32_t(batchAlignment(m.Alignment, p.Batches, batchStride*p.DType.Size())),
		}
		if m.ByColumns {
			native.transposed = 1
		}
		return native
	}
	result := driver.Matrix{Stride: p.N, Alignment: kernel.MaxAlign}
	return &C.gpu_product{
		_type: blasTypes[p.DType], m: C.int(p.N), n: C.int(p.M), k: C.int(p.K), tf32: C.bool(p.TF32),
		batches: C.int32_t(p.Batches), bias: C.bool(p.Bias), bias_alignment: kernel.MaxAlign,
		a: matrix(p.B, p.StrideB), b: matrix(p.A, p.StrideA), c: matrix(result, p.M*p.N),
	}
}

func (b *blas) multiply(p *C.gpu_product, n kernel.Native) C.gpu_status {
	at := C.gpu_operands{a: C.gpu_addr(n.Reads[1]), b: C.gpu_addr(n.Reads[0]), c: C.gpu_addr(n.Writes[0])}
	if p.bias {
		at.bias = C.gpu_addr(n.Reads[2])
	}
	if p.choice.workspace > 0 {
		at.workspace = C.gpu_addr(n.Writes[1])
	}
	b.multiplying.Lock()
	defer b.multiplying.Unlock()
	return C.gpu_blas_multiply(b.native, p, at, C.gpu_handle(n.Stream))
}

func (b *blas) close() error {
	if b.native == nil {
		return nil
	}
	lib, _ := b.library() // it cannot fail, since the handle came from it
	return b.device.Do(func() error { return lib.failure(C.gpu_blas_close(b.native)) })
}
