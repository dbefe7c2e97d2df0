// Package triton launches kernels that Triton has compiled ahead of time. It needs no Python.
package triton

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// A Kernel is one compilation of a Triton function.
type Kernel struct {
	kernel          *kernel.Kernel
	declared        int
	threads, shared int
}

// metadata is the part of Triton's JSON that bears on a launch.
type metadata struct {
	Name     string `json:"name"`
	Warps    int    `json:"num_warps"`
	WarpSize int    `json:"warp_size"`
	Shared   int    `json:"shared"`
	Version  string `json:"triton_version"`
	Target   struct {
		Backend  string `json:"backend"`
		WarpSize int    `json:"warp_size"`
	} `json:"target"`
	GlobalScratch  *int `json:"global_scratch_size"`
	ProfileScratch *int `json:"profile_scratch_size"`

	Clustered   int               `json:"num_ctas"`
	Cooperative bool              `json:"launch_cooperative_grid"`
	Descriptors []json.RawMessage `json:"tensordesc_meta"`
}

// hiddenPointers returns how many pointers Triton has added to the function's parameters. Version 3.3 added one for
// global scratch memory, and a later one another for the profiler's. AMD's JSON has no key for the first.
func (m metadata) hiddenPointers() int {
	var major, minor int
	_, _ = fmt.Sscanf(m.Version, "%d.%d", &major, &minor) // the earliest versions do not say
	switch {
	case m.ProfileScratch != nil:
		return 2
	case m.GlobalScratch != nil, m.Target.Backend == "hip" && slices.Compare([]int{major, minor}, []int{3, 3}) >= 0:
		return 1
	default:
		return 0
	}
}

// unsupported lists what the kernel needs that a launch cannot give it.
func (m metadata) unsupported() (needs []string) {
	if m.Clustered > 1 {
		needs = append(needs, fmt.Sprintf("clusters (num_ctas is %d)", m.Clustered))
	}
	if m.Cooperative {
		needs = append(needs, "a cooperative launch")
	}
	if len(m.Descriptors) > 0 {
		needs = append(needs, "tensor descriptors")
	}
	if size := lo.FromPtr(m.GlobalScratch); size != 0 {
		needs = append(needs, fmt.Sprintf("%d bytes of global scratch memory", size))
	}
	if size := lo.FromPtr(m.ProfileScratch); size != 0 {
		needs = append(needs, fmt.Sprintf("%d bytes of scratch memory for the profiler", size))
	}
	return needs
}

// Load reads NAME.json, and NAME.cubin, NAME.ptx or NAME.hsaco, as Triton leaves them in its cache.
//
// params are the function's, less the constexpr ones and any integer that Triton fixed at 1. Give
// a tensor an Align of 16 if it was compiled as divisible by 16.
func Load(files fs.FS, name string, params ...kernel.Param) (*Kernel, error) {
	k, err := load(files, name, params)
	if err != nil {
		return nil, fmt.Errorf("loading the Triton kernel %s: %w", name, err)
	}
	return k, nil
}

func load(files fs.FS, name string, params []kernel.Param) (*Kernel, error) {
	if files == nil {
		return nil, fmt.Errorf("%w: the file system is nil", platform.ErrInvalid)
	}
	for _, p := range params {
		if p.Strided {
			return nil, fmt.Errorf("%w: parameter %s is a view, and Triton takes pointers", platform.ErrInvalid, p.Name)
		}
	}
	meta, err := readMetadata(files, name+".json")
	if err != nil {
		return nil, err
	}
	k := &kernel.Kernel{Name: meta.Name, Params: slices.Clone(params), MaxSharedBytes: meta.Shared}
	for range meta.hiddenPointers() {
		k.Params = append(k.Params, kernel.Scalar("scratch", kernel.Int64))
	}
	for _, format := range []kernel.Format{kernel.Cubin, kernel.PTX, kernel.CodeObject} {
		data, err := fs.ReadFile(files, name+"."+string(format))
		if err == nil {
			k.Code = append(k.Code, kernel.Code{Format: format, Data: data})
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if len(k.Code) == 0 {
		return nil, fmt.Errorf("there is no %s.cubin, .ptx or .hsaco: %w", name, fs.ErrNotExist)
	}
	loaded := &Kernel{kernel: k, declared: len(params), threads: meta.Warps * meta.WarpSize, shared: meta.Shared}
	return loaded, errors.Join(k.Validate(), k.Admit(loaded.grid(kernel.Dim3{X: 1})))
}

func readMetadata(files fs.FS, name string) (meta metadata, _ error) {
	data, err := fs.ReadFile(files, name)
	if err != nil {
		return meta, err
	}
	if err := json.Unmarshal(data, &meta); err != nil {
		return meta, fmt.Errorf("%w: %s: %w", platform.ErrInvalid, name, err)
	}
	meta.WarpSize = max(meta.WarpSize, meta.Target.WarpSize)
	if min(meta.Warps, meta.WarpSize) < 1 || max(meta.Warps, meta.WarpSize) > kernel.MaxThreads {
		return meta, fmt.Errorf("%w: %s has %d warps of %d threads",
			platform.ErrInvalid, name, meta.Warps, meta.WarpSize)
	}
	if needs := meta.unsupported(); len(needs) > 0 {
		return meta, fmt.Errorf("%w: it needs %s", platform.ErrUnsupported, strings.Join(needs, " and "))
	}
	return meta, nil
}

func (k *Kernel) grid(programs kernel.Dim3) kernel.Grid {
	return kernel.Grid{Blocks: programs, Threads: kernel.Dim3{X: k.threads}, SharedBytes: k.shared}
}

// Launch enqueues a grid of programs, as [platform.Scope.Launch] does.
func (k *Kernel) Launch(s *platform.Scope, programs kernel.Dim3, args ...any) {
	if len(args) != k.declared {
		s.Fail(fmt.Errorf("%s at %v: %w: the kernel takes %d arguments, not %d",
			k.kernel.Name, kernel.Here(), platform.ErrInvalid, k.declared, len(args)))
		return
	}
	nulls := slices.Repeat([]any{0}, len(k.kernel.Params)-k.declared)
	s.Launch(k.kernel, k.grid(programs), slices.Concat(args, nulls)...)
}
