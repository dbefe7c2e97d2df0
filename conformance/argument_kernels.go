package conformance

import (
	_ "embed"

	"github.com/reprise/reprise/platform/kernel"
)

//go:embed arguments.cu
var argumentsSource []byte

func argumentKernel(name string, body func(*kernel.Call), params ...kernel.Param) *kernel.Kernel {
	code := kernel.Code{Format: kernel.Source, Data: argumentsSource, File: "conformance/arguments.cu"}
	return &kernel.Kernel{Name: name, Params: params, Code: []kernel.Code{code}, Body: body}
}

func floatsOf(arg kernel.Arg) []float32 { return kernel.Elements[float32](&arg) }

// term and job are the arguments for the structs of arguments.cu.
type term struct {
	Weight int16
	X      *tensor
}

type job struct {
	Sign   int8
	Terms  [2]term
	Scales []float32
	Out    *tensor
	Bias   float64
	Last   uint8
}

func jobKernel() *kernel.Kernel {
	body := func(c *kernel.Call) {
		fields, z := c.Args[1].Items, c.Args[3].Items
		c.Assert(0, c.Int(2) != 0, "flag", "the flag is not set")
		out := floatsOf(fields[3])
		for i := range out {
			var sum float32
			for _, term := range fields[1].Items {
				if x := floatsOf(term.Items[1]); x != nil {
					sum += term.Items[0].Load(0) * x[i]
				}
			}
			offset := fields[4].Load(0) + fields[5].Load(0) + c.Float(0) + z[0].Load(0) - z[1].Load(0)
			out[i] = fields[0].Load(0)*sum*fields[2].Items[i].Load(0) + offset
		}
	}
	term := kernel.Struct("terms",
		kernel.Scalar("weight", kernel.Int16), kernel.In("x", kernel.Float32).AsOptional())
	job := kernel.Struct("job",
		kernel.Scalar("sign", kernel.Int8),
		kernel.Array(2, term),
		kernel.Vector("scales", kernel.Float32, 4),
		kernel.Out("out", kernel.Float32),
		kernel.Scalar("bias", kernel.Float64),
		kernel.Scalar("last", kernel.Uint8),
	)
	k := argumentKernel("run_job", body,
		kernel.Scalar("first", kernel.Int32), job, kernel.Scalar("flag", kernel.Bool),
		kernel.Vector("z", kernel.Float32, 2))
	k.Asserts = true
	return k
}

func addIfGivenKernel() *kernel.Kernel {
	body := func(c *kernel.Call) {
		out := floatsOf(c.Args[0])
		copy(out, floatsOf(c.Args[1]))
		for i, bias := range floatsOf(c.Args[2]) {
			out[i] += bias
		}
	}
	return argumentKernel("add_if_given", body,
		kernel.Out("out", kernel.Float32), kernel.In("x", kernel.Float32),
		kernel.In("bias", kernel.Float32).AsOptional())
}

func runningSumsKernel() *kernel.Kernel {
	body := func(c *kernel.Call) {
		sums := make([]float32, c.Grid.Threads.X)
		for entry, out := range c.Args[0].Items {
			for i, x := range floatsOf(c.Args[1].Items[entry]) {
				sums[i] += x
			}
			copy(floatsOf(out), sums)
		}
	}
	return argumentKernel("running_sums", body,
		kernel.Out("outs", kernel.Float32).AsTable(), kernel.In("xs", kernel.Float32).AsOptional().AsTable(),
		kernel.Scalar("count", kernel.Int32))
}

// notingKernels returns a kernel that stores two addresses, and one that follows them.
func notingKernels() (note, multiply *kernel.Kernel) {
	noteBody := func(c *kernel.Call) { clear(c.Args[0].Data) }
	note = argumentKernel("note_addresses", noteBody,
		kernel.Out("notes", kernel.Int64), kernel.In("x", kernel.Float32), kernel.In("y", kernel.Float32))

	multiplyBody := func(c *kernel.Call) {
		out, noted := floatsOf(c.Args[0]), c.Args[2].Items
		for i := range out {
			out[i] = floatsOf(noted[0])[i] * floatsOf(noted[1])[i]
		}
	}
	multiply = argumentKernel("multiply_noted", multiplyBody,
		kernel.Out("out", kernel.Float32), kernel.In("notes", kernel.Int64),
		kernel.In("noted", kernel.Float32).AsIndirect())
	return note, multiply
}

func coefficientsKernel() *kernel.Kernel {
	body := func(c *kernel.Call) {
		out, coefficients, total := floatsOf(c.Args[0]), floatsOf(c.Args[3]), floatsOf(c.Args[4])
		for i, x := range floatsOf(c.Args[1]) {
			out[i] = coefficients[0]*x + coefficients[1]
			total[0] += out[i]
		}
	}
	return argumentKernel("apply_coefficients", body,
		kernel.Out("out", kernel.Float32), kernel.In("x", kernel.Float32), kernel.Scalar("n", kernel.Int32),
		kernel.In("coefficients", kernel.Float32).AsSymbol(), kernel.InOut("total", kernel.Float32).AsSymbol())
}
