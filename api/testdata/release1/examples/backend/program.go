package main

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// format is this backend's kernel format. Each line is "name: words", and the words
// run on a stack, once for each element of argument 0:
//
//	a number   pushes that argument's element, or its value if it is a scalar
//	add, mul   combine the top two values
//	store      writes the top value to argument 0
//	await      spins while argument 0 is zero
//	trap       faults
const format kernel.Format = "rpn"

type program []string

type module struct {
	collected
	device   *device
	programs map[string]program
}

func (d *device) Load(code kernel.Code) (driver.Module, error) {
	m := module{device: d, programs: map[string]program{}}
	for line := range strings.Lines(string(code.Data)) {
		name, words, _ := strings.Cut(line, ":")
		m.programs[name] = strings.Fields(words)
	}
	return m, nil
}

func (m module) Function(k *kernel.Kernel) (driver.Function, error) {
	p, ok := m.programs[k.Name]
	if !ok {
		return 0, fmt.Errorf("%w: the module has no %s", kernel.ErrInvalid, k.Name)
	}
	m.device.mu.Lock()
	defer m.device.mu.Unlock()
	m.device.programs = append(m.device.programs, p)
	return driver.Function(len(m.device.programs) - 1), nil
}

func (d *device) prepareLaunch(c *driver.Launch) task {
	d.mu.Lock()
	p := d.programs[c.Function]
	d.mu.Unlock()

	args := make([]kernel.Arg, len(c.Args))
	for i, param := range c.Kernel.Params {
		if arg := c.Args[i]; param.Access != 0 {
			args[i] = kernel.Arg{Layout: arg.Layout, Data: d.bytes(driver.Addr(arg.Bits), arg.Layout.Span())}
		} else {
			args[i] = kernel.ScalarArg(param.DType, arg.Bits)
		}
	}
	return func() (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = &driver.Error{Call: "launch", Code: 1, Text: fmt.Sprint(cause), Kind: driver.ErrDeviceLost}
			}
		}()
		for i := range args[0].Layout.Len() {
			p.run(args, i)
		}
		return nil
	}
}

func (p program) run(args []kernel.Arg, i int) {
	stack := make([]float32, 0, 8)
	for _, word := range p {
		top := len(stack) - 1
		switch word {
		case "add":
			stack = append(stack[:top-1], stack[top-1]+stack[top])
		case "mul":
			stack = append(stack[:top-1], stack[top-1]*stack[top])
		case "store":
			args[0].Store(args[0].Layout.Offset(i), stack[top])
		case "await":
			for atomic.LoadInt32(&kernel.Elements[int32](&args[0])[0]) == 0 {
				runtime.Gosched()
			}
		default:
			n, err := strconv.Atoi(word)
			if err != nil {
				panic(word)
			}
			stack = append(stack, args[n].Load(args[n].Layout.Offset(i%args[n].Layout.Len())))
		}
	}
}
