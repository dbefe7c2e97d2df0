package kernel

// A Format names an encoding of device code. A backend may define its own.
type Format string

// The formats that the bundled backends know.
const (
	Source     Format = "c++"   // compiled at run time by NVRTC or hipRTC
	PTX        Format = "ptx"   // NVIDIA's portable assembly
	Cubin      Format = "cubin" // NVIDIA machine code for one architecture
	CodeObject Format = "hsaco" // AMD machine code
)

// Code is a module that holds one or more kernels. Kernels with equal Code
// share one compilation.
type Code struct {
	Format Format
	Data   []byte
	// File names source in the compiler's messages and in failed assertions.
	File string
	// EarlyStart lets a graph on sm_90 or later start the kernel while the one before it is still
	// running. Data must be source, or have been compiled for such a GPU. At least one thread must
	// call the header's await_inputs, and each must before it writes memory or reads any that the
	// graph writes. Calling start_next first lets the next kernel start early too.
	EarlyStart bool
	// Prelude is source that comes ahead of Data. Kernels that have the same prelude and are loaded together become
	// one module, so their Data must not define one name in two ways.
	Prelude string
}
