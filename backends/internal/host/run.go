package host

import (
	"cmp"
	"fmt"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A FaultError is work that went wrong on the device, which is lost as a GPU would be.
type FaultError struct {
	// Command names the work, as [Describe] does.
	Command string
	Err     error
}

func (f *FaultError) Error() string { return fmt.Sprintf("%s: %v", f.Command, f.Err) }

// Unwrap returns the cause and [driver.ErrDeviceLost], so that errors.Is matches both.
func (f *FaultError) Unwrap() []error { return []error{f.Err, driver.ErrDeviceLost} }

// Describe names a command, and the Go line that it came from.
func Describe(cmd driver.Command) string {
	what := "a copy"
	switch c := cmd.(type) {
	case *driver.Launch:
		what = "kernel " + c.Kernel.Name
	case *driver.Fill:
		what = "a fill"
	case *driver.Foreign:
		what = c.Name
	}
	return fmt.Sprintf("%s from %v", what, cmd.Origin())
}

// Run carries out any command but a foreign one. again means that a kernel's body
// asked to be run again. An error is a [*FaultError].
func (m *Memory) Run(cmd driver.Command) (again bool, err error) {
	switch c := cmd.(type) {
	case *driver.Launch:
		again, err = m.launch(c)
	case *driver.Copy:
		err = m.transfer(c.Transfer)
	case *driver.CopyMany:
		err = m.transfer(c.Transfers...)
	case *driver.StridedCopy:
		err = m.copyStrided(c)
	case *driver.Fill:
		var dst []byte
		dst, err = m.Bytes(c.Dst, c.Size)
		Fill(dst, c.Value)
	default:
		err = fmt.Errorf("%w: %T", driver.ErrUnsupported, cmd)
	}
	if err != nil {
		return false, &FaultError{Describe(cmd), err}
	}
	return again, nil
}

func (m *Memory) transfer(transfers ...driver.Transfer) error {
	for _, t := range transfers {
		dst, dstErr := m.Bytes(t.Dst, t.Size)
		src, srcErr := m.Bytes(t.Src, t.Size)
		if err := cmp.Or(dstErr, srcErr); err != nil {
			return err
		}
		copy(dst, src)
	}
	return nil
}

func (m *Memory) copyStrided(c *driver.StridedCopy) error {
	width := c.Layout.DType().Size()
	strided, stridedErr := m.Bytes(c.Strided, c.Layout.Span())
	packed, packedErr := m.Bytes(c.Packed, c.Count*width)
	if err := cmp.Or(stridedErr, packedErr); err != nil {
		return err
	}
	run := c.Layout.RunLength()
	end := c.First + c.Count
	for i := c.First; i < end; {
		count := min(run-i%run, end-i)
		elements := strided[c.Layout.Offset(i)*width:][:count*width]
		if c.Gather {
			copy(packed, elements)
		} else {
			copy(elements, packed)
		}
		packed = packed[len(elements):]
		i += count
	}
	return nil
}

func (m *Memory) launch(c *driver.Launch) (again bool, err error) {
	call := &kernel.Call{Grid: c.Grid, Args: make([]kernel.Arg, len(c.Args))}
	for i, p := range c.Kernel.Params {
		arg := &call.Args[i]
		if p.Access == 0 {
			*arg = kernel.ScalarArg(p.DType, c.Args[i].Bits)
		} else {
			arg.Layout = c.Args[i].Layout
			arg.Data, err = m.Bytes(driver.Addr(c.Args[i].Bits), arg.Layout.Span())
		}
		if err != nil {
			return false, fmt.Errorf("argument %s: %w", p.Name, err)
		}
	}
	if c.Kernel.Asserts {
		call.Report = func(f kernel.Failure) { c.Asserts.Post(f, m.bytesFrom) }
	}
	err = Guard(func() { c.Kernel.Body(call) })
	return call.Again, err
}

// bytesFrom returns the bytes from addr to the end of its allocation. It is called within a kernel's body, so it
// panics for a bad address.
func (m *Memory) bytesFrom(addr driver.Addr) []byte {
	r, err := m.Find(addr, 1)
	if err != nil {
		panic(err)
	}
	return r.bytes[addr-r.Addr:]
}

// Guard runs device work that is written in Go, and turns a panic into an error.
func Guard(work func()) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
		}
	}()
	work()
	return nil
}
