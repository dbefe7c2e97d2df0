// Package pass rewrites a recorded step before it is lowered, that is, turned into a graph of the driver's.
//
// A [Manager] runs a pipeline of passes. After each one it verifies the graph, notes the
// time, and dumps the stage if asked, so a pass holds only its rewrite. The default
// pipeline removes redundant copies and dead code, and fuses kernels.
package pass

import (
	"log/slog"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A Pass rewrites a graph in place. It may add temporaries, and add, change, move or remove
// nodes. It must keep the other buffers, the outputs' layouts, the foreign nodes, and the asserting
// ones with their sites. It must not touch or write more of an input or a captured tensor than the step did.
// It may move or remove a library node, but must keep the layout and the alignment of each of that node's tensors.
//
// One Pass may be run on several graphs at once.
type Pass interface {
	// Name is also the name of the stage that follows it.
	Name() string
	Run(g *ir.Graph, env Env) error
}

// New returns the pass that calls run.
func New(name string, run func(*ir.Graph, Env) error) Pass { return function{name, run} }

type function struct {
	name string
	run  func(*ir.Graph, Env) error
}

func (f function) Name() string { return f.name }

func (f function) Run(g *ir.Graph, env Env) error { return f.run(g, env) }

// A Target is the device that a graph is being compiled for.
type Target struct {
	Device driver.Info
	// Load readies a kernel that a pass has made. The error is [driver.ErrUnsupported] if
	// the device can run none of its code.
	Load func(*kernel.Kernel) error
	// LoadAll, if set, is Load for several kernels. It makes one module of those that share a prelude.
	LoadAll func([]*kernel.Kernel) error
	// Tracer, if set, is given a span for each pass.
	Tracer driver.Tracer
}

// Env gives a pass the target device and the pipeline's config. The model's element type is Config.DType.
type Env struct {
	Target
	Config Config

	dump func(g *ir.Graph, stage string)
}

// Config describes a pipeline. The zero Config is ready to use.
type Config struct {
	// Passes defaults to [Default].
	Passes []Pass
	// Disable names passes to leave out.
	Disable []string
	// DType is the model's element type, for passes that care. It may be unset.
	DType kernel.DType

	// DumpStages names the stages to dump: [Recorded], any pass, or "all". It defaults to
	// REPRISE_DUMP_STAGES, a list with commas, and then to all if there is a DumpDir.
	DumpStages []string
	// DumpDir defaults to REPRISE_DUMP_DIR, and then to "reprise-dumps".
	DumpDir string
	// Rank is in each dump's name if WorldSize is more than 1. If WorldSize is 0, both come
	// from the variables of torchrun, Open MPI or Slurm.
	Rank, WorldSize int

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// The names of the stage before any pass, and of the default passes.
const (
	Recorded = "recorded"
	Copies   = "copies"
	DeadCode = "dead-code"
	Fusion   = "fusion"
)

// The names of the passes that only [Fast] has.
const (
	Attention = "attention"
	Repeats   = "repeats"
)

// Default returns the default pipeline, for an application to add to.
func Default() []Pass {
	return []Pass{
		New(Copies, removeCopies),
		New(DeadCode, removeDeadCode),
		New(Fusion, fuse),
	}
}

// Fast is [Default], but its fusion also changes rounding, so a replay may differ from the eager run in its last bits.
// Values that pass between fused operations stay float32 instead of being rounded to f16 or bf16, and a product that is
// then added becomes one fused multiply-add. Attention that is written as two products and a softmax becomes one
// kernel, and a kernel that repeats an earlier one is removed. Every replay still gives the same bits.
func Fast() []Pass {
	return []Pass{
		New(Copies, removeCopies),
		New(DeadCode, removeDeadCode),
		New(Attention, recognizeAttention),
		New(Fusion, fuseFast),
		New(Repeats, removeRepeats),
	}
}

// Printer returns a pass that changes nothing, and always dumps the graph as that stage.
func Printer(stage string) Pass {
	return New(stage, func(g *ir.Graph, env Env) error {
		env.dump(g, stage)
		return nil
	})
}
