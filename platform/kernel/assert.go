package kernel

import "runtime"

// assertsBytes is the size of reprise::Asserts.
const assertsBytes = 8

// A Failure is one thread's failed assertion, as the kernel recorded it. Each text is cut to
// 127 bytes.
type Failure struct {
	Condition, Message string
	// File, Line and Function are the assertion's place in the kernel's source or Go body.
	File          string
	Line          int
	Function      string
	Thread, Block Dim3
}

// Assert is the Go counterpart of the header's REPRISE_ASSERT, for a kernel that sets [Kernel.Asserts]. It returns ok,
// and reports a failure if that is false. item is the index that the body is working on. The failure names the thread
// that would handle that index in a grid-stride loop.
func (c *Call) Assert(item int, ok bool, condition, message string) bool {
	if !ok {
		c.fail(item, condition, message)
	}
	return ok
}

func (c *Call) fail(item int, condition, message string) {
	if c.Report == nil {
		panic("the body asserts, but its kernel does not set Asserts")
	}
	var pc [1]uintptr
	runtime.Callers(3, pc[:])
	frame, _ := runtime.CallersFrames(pc[:]).Next()
	threads := c.Grid.Threads.Count()
	c.Report(Failure{
		Condition: condition, Message: message, File: frame.File, Line: frame.Line, Function: frame.Function,
		Thread: c.Grid.Threads.index(item), Block: c.Grid.Blocks.index(item / threads),
	})
}

// index returns the coordinates of the i-th thread or block. X varies fastest, and i wraps around.
func (d Dim3) index(i int) Dim3 {
	e := d.Extents()
	return Dim3{i % e[0], i / e[0] % e[1], i / e[0] / e[1] % e[2]}
}
