package platform

import (
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// Foreign has another library enqueue work on the step's stream. f gets the
// native stream and the address of each tensor in reads and writes; a tensor in
// writes may be read too. f must not wait for the device, nor call Reprise.
//
// In a graph the work keeps its place: it follows all that was enqueued before it, and precedes the rest. A replay does
// not call f, so a library's state on the host, such as a random generator's offset, stays as it was captured.
//
// Under capture f runs while the graph is lowered, and again if its pool moves or another
// thread disturbs the capture, and so sometimes in a later replay. A panic in f is an error. On a GPU the capture fails
// if f enqueues nothing on the stream that it is given, though it has a tensor in writes that is not in reads too.
func (s *Scope) Foreign(name string, reads, writes []*Tensor, f kernel.Foreign) {
	if s.Err() == nil {
		s.failed("Foreign", s.callLibrary(ir.Foreign, name, reads, writes, f))
	}
}

// Library is [Scope.Foreign] for work that has no effect beyond writing the tensors in writes. A graph may then run it
// beside other work, or leave it out if nothing uses its results, in which case f is not called. Calls that share a
// name must compute the same function of their tensors.
//
// A graph copies the inputs and outputs that f uses, as it does for Foreign. But if they are large and the same
// addresses recur, a replay lowers the graph again to use them in place, and so calls f. f must therefore work for as
// long as the graph is replayed, and enqueue the same work each time.
//
// State that two calls share, such as a workspace, has to be a tensor in writes. With no writes it is like Foreign.
func (s *Scope) Library(name string, reads, writes []*Tensor, f kernel.Foreign) {
	if s.Err() == nil {
		s.failed("Library", s.callLibrary(ir.Library, name, reads, writes, f))
	}
}

func (s *Scope) callLibrary(kind ir.Op, name string, reads, writes []*Tensor, f kernel.Foreign) error {
	if f == nil {
		return invalid("the function for %s is nil", name)
	}
	f = recovering(name, f)
	var synced error
	if s.watcher != nil {
		unwatched := f
		site := kernel.Here()
		f = func(native kernel.Native) (err error) {
			synced = s.watch(name, site, func() { err = unwatched(native) })
			return err
		}
	}
	op := newOperation(kind)
	defer op.release()
	op.Node.Name = name
	op.Node.Func = f
	for i, t := range slices.Concat(reads, writes) {
		access := kernel.Read
		if i >= len(reads) {
			access = kernel.ReadWrite
		}
		if err := s.addTensor(op, t, access); err != nil {
			return fmt.Errorf("%s: tensor %d: %w", name, i, err)
		}
	}
	err := s.enqueue(op)
	s.Fail(synced)
	return err
}

// recovering puts the name in f's errors, and makes one of a panic.
func recovering(name string, f kernel.Foreign) kernel.Foreign {
	return func(native kernel.Native) (err error) {
		defer func() {
			if value := recover(); value != nil {
				err = &PanicError{Value: value, Stack: debug.Stack()}
			}
			if err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}()
		return f(native)
	}
}
