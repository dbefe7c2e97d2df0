package codegen

import (
	"encoding/binary"
	"sync"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// maxGeneralPlans bounds the plans that one kernel keeps. At that number it drops them all.
const maxGeneralPlans = 512

// A generalBody is the Go body of a kernel that takes any layout. It keeps a plan for each set of layouts and scalars.
type generalBody struct {
	general
	mu    sync.Mutex
	plans map[string]*plan
}

func (b *generalBody) evaluate(call *kernel.Call) {
	key := b.appendKey(make([]byte, 0, 256), call)
	b.mu.Lock()
	pl := b.plans[string(key)]
	b.mu.Unlock()
	if pl == nil {
		pl = b.newPlan(call)
		b.keep(string(key), pl)
	}
	pl.evaluate(call)
}

func (b *generalBody) keep(key string, pl *plan) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.plans == nil || len(b.plans) == maxGeneralPlans {
		b.plans = map[string]*plan{}
	}
	b.plans[key] = pl
}

// appendKey appends all that the kernel's template is told about a launch.
func (b *generalBody) appendKey(key []byte, call *kernel.Call) []byte {
	for i := range call.Args {
		arg := &call.Args[i]
		if b.k.Params[i].Access == 0 {
			key = binary.AppendUvarint(key, bitsOf(arg))
			continue
		}
		key = append(key, byte(arg.Layout.DType()), byte(arg.Layout.Rank()))
		for d := range arg.Layout.Rank() {
			key = binary.AppendVarint(key, int64(arg.Layout.Dim(d)))
			key = binary.AppendVarint(key, int64(arg.Layout.Stride(d)))
		}
	}
	return key
}

func (b *generalBody) newPlan(call *kernel.Call) *plan {
	args := make([]ir.Arg, len(call.Args))
	for i := range args {
		args[i].Access = b.k.Params[i].Access
		if args[i].Access == 0 {
			args[i].Bits = bitsOf(&call.Args[i])
		} else {
			args[i].Ref = ir.Ref{Buffer: ir.BufferID(i), Layout: call.Args[i].Layout}
		}
	}
	pl := newPlan(b.program(args))
	for _, ref := range pl.tensors {
		pl.tensorArgs = append(pl.tensorArgs, int(ref.Buffer))
	}
	return pl
}
