package kernel

import "io/fs"

// A Format names an encoding of device code. A backend may define its own.
type Format string

// The formats that the bundled backends know.
const (
	Source     Format = "c++"    // compiled at run time by NVRTC or hipRTC
	PTX        Format = "ptx"    // NVIDIA's portable assembly
	Cubin      Format = "cubin"  // NVIDIA machine code for one architecture
	Fatbin     Format = "fatbin" // cubins and PTX for several architectures, as "nvcc --fatbin" makes
	CodeObject Format = "hsaco"  // AMD machine code
)

// Code is a module that holds one or more kernels. Kernels with equal Code
// share one compilation.
type Code struct {
	Format Format
	Data   []byte
	// File names source in the compiler's messages, in failed assertions and in line information.
	File string
	// Options are flags for the compiler of source, such as "--use_fast_math". A language standard or an architecture
	// among them, such as "-arch=sm_90a", replaces the default.
	Options []string
	// Defines are macros for source, as if each were a "#define name value" ahead of it.
	Defines map[string]string
	// Headers holds files that source may include. A name in quotes is first looked for beside the file that includes
	// it, which for Data is File. Then any name is looked for in each folder of Headers that an -I option names, and at
	// the root. The files are read when a kernel is loaded.
	Headers fs.FS
	// EarlyStart lets a graph on sm_90 or later start the kernel while the one before it is still running. Data must be
	// source, or have been compiled for such a GPU. At least one thread must call the header's await_inputs. Every
	// thread must call it before it writes memory, or reads memory that the graph writes. Calling start_next first lets
	// the next kernel start early too.
	EarlyStart bool
	// Prelude is source that comes ahead of Data. Kernels that have the same prelude and are loaded together become one
	// module, so their Data must not define one name in two ways. Code with Options, Defines or Headers is never
	// joined. Code with a prelude has line information only if its Options ask for it.
	Prelude string
}
