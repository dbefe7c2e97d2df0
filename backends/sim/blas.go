package sim

import (
	"fmt"
	"math"

	"github.com/reprise/reprise/backends/internal/host"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// blas multiplies as a vendor's library might: it insists on the alignment that it planned for,
// overwrites its workspace, and uses TF32 whenever it may.
type blas struct{ *Driver }

const workspaceBytes = 64 << 10

func (b blas) Plan(p driver.Product) (driver.Plan, error) {
	if err := b.inject("BLAS.Plan"); err != nil {
		return driver.Plan{}, err
	}
	return b.plan(driver.BatchedProduct{Product: p, Batches: 1})
}

func (b blas) PlanBatched(p driver.BatchedProduct) (driver.Plan, error) {
	if err := b.inject("BatchedBLAS.PlanBatched"); err != nil {
		return driver.Plan{}, err
	}
	if p.Batches < 1 || p.StrideA < 0 || p.StrideB < 0 {
		return driver.Plan{}, fmt.Errorf("%w: %d batches, with strides of %d and %d",
			kernel.ErrInvalid, p.Batches, p.StrideA, p.StrideB)
	}
	return b.plan(p)
}

func (b blas) plan(p driver.BatchedProduct) (driver.Plan, error) {
	if !p.DType.IsBasicFloat() {
		return driver.Plan{}, fmt.Errorf("%w: a product of %v", driver.ErrUnsupported, p.DType)
	}
	return driver.Plan{Workspace: workspaceBytes, Enqueue: func(n kernel.Native) error {
		if !alignedAsPlanned(p, n) {
			return fmt.Errorf("sim: %#x and %#x are not aligned as was planned", n.Reads, n.Writes)
		}
		return b.Enqueue(n, func(reads, writes [][]byte) {
			host.Fill(writes[1][:workspaceBytes], driver.PoisonByte)
			multiplyBatches(p, writes[0], reads)
		})
	}}, nil
}

func alignedAsPlanned(p driver.BatchedProduct, n kernel.Native) bool {
	operands := n.Reads[0]%uint64(p.A.Alignment) == 0 && n.Reads[1]%uint64(p.B.Alignment) == 0
	bias := !p.Bias || n.Reads[2]%kernel.MaxAlign == 0
	results := n.Writes[0]%kernel.MaxAlign == 0 && n.Writes[1]%driver.Alignment == 0
	return operands && bias && results
}

func multiplyBatches(p driver.BatchedProduct, results []byte, reads [][]byte) {
	var bias *kernel.Arg
	if p.Bias {
		bias = elements(p.DType, reads[2])
	}
	width := p.DType.Size()
	for batch := range p.Batches {
		a := elements(p.DType, reads[0][batch*p.StrideA*width:])
		b := elements(p.DType, reads[1][batch*p.StrideB*width:])
		out := elements(p.DType, results[batch*p.M*p.N*width:])
		multiply(p.Product, out, a, b, bias)
	}
}

// elements reads bytes as a vector.
func elements(dtype kernel.DType, data []byte) *kernel.Arg {
	layout, _ := kernel.NewLayout(dtype, len(data)/dtype.Size()) // the bytes come from a tensor, so this cannot fail
	return &kernel.Arg{Layout: layout, Data: data}
}

// multiply sets out to a × b, plus the bias unless that is nil. It skips no term, since 0 × ∞ is NaN.
func multiply(p driver.Product, out, a, b, bias *kernel.Arg) {
	rows := lines(p, a, p.M, p.A.Stride, !p.A.ByColumns)
	columns := lines(p, b, p.N, p.B.Stride, p.B.ByColumns)
	for i, row := range rows {
		for j, column := range columns {
			var sum float32
			for k, v := range row {
				sum += v * column[k]
			}
			if bias != nil {
				sum += bias.Load(j)
			}
			out.Store(i*p.N+j, sum)
		}
	}
}

// lines unpacks count rows or columns, of K elements each.
func lines(p driver.Product, m *kernel.Arg, count, stride int, adjacent bool) [][]float32 {
	between, along := 1, stride
	if adjacent {
		between, along = stride, 1
	}
	all := make([][]float32, count)
	for i := range all {
		all[i] = make([]float32, p.K)
		for k := range all[i] {
			all[i][k] = m.Load(i*between + k*along)
			if p.TF32 {
				all[i][k] = math.Float32frombits(math.Float32bits(all[i][k]) &^ (1<<13 - 1))
			}
		}
	}
	return all
}
