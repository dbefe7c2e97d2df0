// Package triton launches kernels that Triton has compiled ahead of time. It needs no Python.
package triton

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// A Kernel is one compilation of a Triton function.
type Kernel struct {
	kernel          *kernel.Kernel
	args            *arguments // a pointer, so that a Kernel is comparable
	threads, shared int
}

// arguments is what a launch must know of a kernel's arguments, beyond their declarations.
type arguments struct {
	assumptions  []assumption // one for each declared parameter
	scratchSizes []int        // see [metadata.scratchSizes]
}

// Load reads NAME.json, and NAME.cubin, NAME.ptx or NAME.hsaco, as Triton leaves them in its cache. params declares the
// function's parameters in order, leaving out the constexpr ones and any integer that Triton specialised to 1.
//
// Triton specialises code for integers and addresses that are multiples of 16. Load reads those assumptions from
// NAME.ttgir, NAME.ttir or NAME.source, and Launch then refuses arguments that break them. Without any of those files,
// only the Align of params is checked.
func Load(files fs.FS, name string, params ...kernel.Param) (*Kernel, error) {
	k, err := load(files, name, params)
	if err != nil {
		return nil, fmt.Errorf("loading the Triton kernel %s: %w", name, err)
	}
	return k, nil
}

func load(files fs.FS, name string, params []kernel.Param) (*Kernel, error) {
	if files == nil {
		return nil, invalid("the file system is nil")
	}
	for _, p := range params {
		if p.Strided {
			return nil, invalid("parameter %s is a view, and Triton takes pointers", p.Name)
		}
	}
	meta, err := readMetadata(files, name+".json")
	if err != nil {
		return nil, err
	}
	code, err := readCode(files, name)
	if err != nil {
		return nil, err
	}
	assumptions, err := readAssumptions(files, name, params)
	if err != nil {
		return nil, err
	}
	k := &kernel.Kernel{
		Name:           meta.Name,
		Params:         slices.Concat(params, scratchParams(meta.scratchSizes())),
		Code:           code,
		MaxSharedBytes: meta.Shared,
		Cooperative:    meta.Cooperative,
		Cluster:        meta.cluster(),
	}
	loaded := &Kernel{
		kernel:  k,
		args:    &arguments{assumptions: assumptions, scratchSizes: meta.scratchSizes()},
		threads: meta.Warps * meta.WarpSize,
		shared:  meta.Shared,
	}
	if err := k.Validate(); err != nil {
		return nil, err
	}
	_, err = loaded.grid(kernel.Dim3{X: 1})
	return loaded, err
}

func readCode(files fs.FS, name string) (code []kernel.Code, _ error) {
	for _, format := range []kernel.Format{kernel.Cubin, kernel.PTX, kernel.CodeObject} {
		data, err := fs.ReadFile(files, name+"."+string(format))
		if err == nil {
			code = append(code, kernel.Code{Format: format, Data: data})
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if len(code) == 0 {
		return nil, fmt.Errorf("there is no %s.cubin, .ptx or .hsaco: %w", name, fs.ErrNotExist)
	}
	return code, nil
}

// scratchParams declares the pointers to scratch memory. One that is not used is a scalar, for a null pointer.
func scratchParams(sizes []int) (params []kernel.Param) {
	for _, size := range sizes {
		if size > 0 {
			params = append(params, kernel.Out("scratch", kernel.Uint8))
		} else {
			params = append(params, kernel.Scalar("scratch", kernel.Int64))
		}
	}
	return params
}

// grid returns the launch that runs those programs. Each program is a cluster of blocks, if the kernel has clusters.
func (k *Kernel) grid(programs kernel.Dim3) (kernel.Grid, error) {
	grid := kernel.Grid{Blocks: programs, Threads: kernel.Dim3{X: k.threads}, SharedBytes: k.shared}
	if cluster := k.kernel.Cluster; cluster != (kernel.Dim3{}) {
		if min(programs.X, programs.Y, programs.Z) < 0 || max(programs.X, programs.Y, programs.Z) > math.MaxInt32 {
			return grid, invalid("there cannot be a grid of %v programs", programs)
		}
		count, size := programs.Extents(), cluster.Extents()
		grid.Blocks = kernel.Dim3{X: count[0] * size[0], Y: count[1] * size[1], Z: count[2] * size[2]}
	}
	return grid, k.kernel.Admit(grid)
}

// Launch enqueues a grid of programs, as [platform.Scope.Launch] does. Any scratch memory that the kernel needs is a
// temporary of the step.
func (k *Kernel) Launch(s *platform.Scope, programs kernel.Dim3, args ...any) {
	if s.Err() != nil {
		return
	}
	if err := k.launch(s, programs, args); err != nil {
		s.Fail(fmt.Errorf("%s at %v: %w", k.kernel.Name, kernel.Here(), err))
	}
}

func (k *Kernel) launch(s *platform.Scope, programs kernel.Dim3, args []any) error {
	if len(args) != len(k.args.assumptions) {
		return invalid("the kernel takes %d arguments, not %d", len(k.args.assumptions), len(args))
	}
	for i, assumed := range k.args.assumptions {
		p := k.kernel.Params[i]
		if err := assumed.check(p, args[i]); err != nil {
			return fmt.Errorf("argument %d (%s): %w", i, p.Name, err)
		}
	}
	grid, err := k.grid(programs)
	if err != nil {
		return err
	}
	args = slices.Clip(args)
	for _, size := range k.args.scratchSizes {
		if size > 0 {
			args = append(args, s.Empty(kernel.Uint8, grid.Blocks.Count(), size))
		} else {
			args = append(args, 0)
		}
	}
	s.Launch(k.kernel, grid, args...)
	return nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", platform.ErrInvalid, fmt.Sprintf(format, args...))
}
