package conformance

import (
	"sync/atomic"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

var interop = requirement{"ordering against other libraries' memory accesses", func(t *caseEnv) bool {
	return t.caps.Interop != nil
}}

func sharingCases() []testCase {
	stalls := []requirement{interop, importer, async, mapped}
	return []testCase{
		define("device/a-stream-waits-for-a-native-event", streamWaitsForNativeEvent, stalls...),
		define("device/another-library-can-make-a-stream-wait", anotherLibraryCanMakeAStreamWait, stalls...),
		define("device/a-borrowers-stream-waits-for-earlier-work", borrowerWaitsForEarlierWork, stalls...),
		define("device/later-work-waits-for-a-borrower", laterWorkWaitsForBorrower, stalls...),
		define("device/a-replay-waits-for-a-borrower", replayWaitsForBorrower, stalls...),
		define("device/only-writers-wait-for-a-reading-borrower", onlyWritersWaitForReadingBorrower, stalls...),
		define("device/lent-memory-is-not-reused", lentMemoryIsNotReused, stalls...),
		define("device/a-loan-outlives-a-stream-of-ours", loanOutlivesOurStream, stalls...),
		define("device/default-streams-can-borrow", defaultStreamsCanBorrow, interop),
		define("device/a-release-can-return-a-loan", releaseCanReturnALoan, interop, importer),
		define("device/a-loan-keeps-the-platform-open", loanKeepsThePlatformOpen, interop, importer),
		define("device/wrong-loans-are-refused", wrongLoansAreRefused, interop),
		define("device/sharing-cannot-be-captured", sharingCannotBeCaptured, interop, graphs),
		define("device/wrapped-memory-has-strides", wrappedMemoryHasStrides, importer),
		define("device/read-only-memory-is-never-written", readOnlyMemoryIsNeverWritten, importer),
	}
}

// An otherLibrary has a stream that the platform does not know to be its own. It reaches memory by wrapping addresses,
// so nothing orders its work against the tensors that the addresses came from.
type otherLibrary struct {
	t      *caseEnv
	stream *platform.Stream
	handle uintptr
}

func (t *caseEnv) newLibrary() otherLibrary {
	l := otherLibrary{t: t, stream: t.newStream()}
	t.noError(t.do(l.stream, func(s *scope) {
		s.Foreign("handle", nil, nil, func(n kernel.Native) error {
			l.handle = n.Stream
			return nil
		})
	}))
	return l
}

// at returns the library's own tensor of one element at an address.
func (l otherLibrary) at(addr uint64) *tensor {
	return l.t.ownOne(l.stream.Wrap(l.t.ctx, platform.Borrowed{Addr: addr, DType: platform.Float32, Shape: []int{1}}))
}

func (l otherLibrary) add(x *tensor, c float32) {
	l.t.noError(l.t.do(l.stream, func(s *scope) { l.t.addInPlace(s, x, c) }))
}

// copyOf enqueues a read of x, and returns where its result goes.
func (l otherLibrary) copyOf(x *tensor) *tensor {
	return l.t.own(l.stream.Run(l.t.ctx, l.t.affineStep(1, 0), x))[0]
}

// lend returns the loan at the end of the case, unless the case has.
func (t *caseEnv) lend(x *tensor, access kernel.Access, to uintptr) *platform.Loan {
	loan, err := t.stream.Lend(t.ctx, x, access, to)
	t.noError(err)
	t.cleanup(func() { _ = loan.Return() })
	return loan
}

// expectBehindProducer has a library write late, and expects that wait puts the case's stream behind its event.
func (t *caseEnv) expectBehindProducer(wait func(event uintptr) error) {
	library := t.newLibrary()
	x := t.vector(1)
	theirs := library.at(t.address(x))
	b := t.stall(library.stream)
	library.add(theirs, 10)
	event, err := t.caps.Interop.RecordEvent(library.handle)
	t.noError(err)
	t.noError(wait(event))
	t.noError(t.caps.Interop.DestroyEvent(event))

	doubled := t.resultOf(func(s *scope) *tensor { return t.affine(s, 2, x, 0) })
	t.expectBlocked(t.stream)
	b.release()
	t.expectValues(doubled, 22)
}

func streamWaitsForNativeEvent(t *caseEnv) {
	t.expectBehindProducer(func(event uintptr) error { return t.stream.AfterNative(t.ctx, event) })
	t.errorIs(t.stream.AfterNative(t.ctx, 0), platform.ErrInvalid, "null")
}

func anotherLibraryCanMakeAStreamWait(t *caseEnv) {
	handle, err := t.stream.NativeHandle(t.ctx)
	t.noError(err)
	t.expectBehindProducer(func(event uintptr) error { return t.caps.Interop.WaitEvent(handle, event) })
}

func borrowerWaitsForEarlierWork(t *caseEnv) {
	library := t.newLibrary()
	writer := t.newStream()
	x := t.vector(1, 2)
	b := t.stall(writer)
	t.noError(t.do(writer, func(s *scope) { t.addInPlace(s, x, 10) }))

	loan := t.lend(t.view(x, platform.Slice(0, 1, 2)), kernel.Read, library.handle)
	seen := library.copyOf(library.at(loan.Addr()))
	t.expectBlocked(library.stream)
	b.release()
	t.expectValues(seen, 12)
}

// borrowAndAdd has a library add to x, behind a barrier, and give it back at once.
func (t *caseEnv) borrowAndAdd(x *tensor, c float32) barrier {
	library := t.newLibrary()
	b := t.newBarrier()
	loan := t.lend(x, kernel.ReadWrite, library.handle)
	t.noError(t.do(library.stream, b.enqueue))
	library.add(library.at(loan.Addr()), c)
	version := x.Version()
	t.noError(loan.Return())
	t.expect(x.Version() > version, "the borrower's write did not raise the version")
	return b
}

func laterWorkWaitsForBorrower(t *caseEnv) {
	x := t.vector(1)
	b := t.borrowAndAdd(x, 10)
	t.noError(t.stream.Sync(t.allowed())) // only work on x is held up
	doubled := t.resultOf(func(s *scope) *tensor { return t.affine(s, 2, x, 0) })
	t.expectBlocked(t.stream)
	b.release()
	t.expectValues(doubled, 22)
}

func replayWaitsForBorrower(t *caseEnv) {
	weight := t.vector(1)
	x := t.vector(100)
	f := t.newStep(single(func(s *scope, x *tensor) *tensor { return t.sum(s, x, weight) })).prime(x)
	library := t.newLibrary()
	b := t.newBarrier()
	loan := t.lend(weight, kernel.ReadWrite, library.handle)
	t.expectValues(f.call(x), 101) // the graph has now seen all but the return

	t.noError(t.do(library.stream, b.enqueue))
	library.add(library.at(loan.Addr()), 10)
	t.noError(loan.Return())
	sum := f.call(x)
	t.expectBlocked(t.stream)
	b.release()
	t.expectValues(sum, 111)
}

func onlyWritersWaitForReadingBorrower(t *caseEnv) {
	library := t.newLibrary()
	x := t.vector(1)
	b := t.stall(library.stream)
	loan := t.lend(x, kernel.Read, library.handle)
	seen := library.copyOf(library.at(loan.Addr()))
	t.noError(loan.Return())

	t.expectValues(x, 1)
	t.noError(t.do(t.stream, func(s *scope) { t.addInPlace(s, x, 10) }))
	t.expectBlocked(t.stream)
	b.release()
	t.expectValues(seen, 1)
	t.expectValues(x, 11)
}

func lentMemoryIsNotReused(t *caseEnv) {
	library := t.newLibrary()
	b := t.newBarrier()
	x := t.vector(1)
	loan := t.lend(x, kernel.Read, library.handle)
	t.noError(platform.Free(x))
	t.expect(t.address(t.vector(2)) != loan.Addr(), "memory was reused while it was lent")

	t.noError(t.do(library.stream, b.enqueue))
	seen := library.copyOf(library.at(loan.Addr()))
	held := t.memory().InUse
	t.noError(loan.Return())
	t.expect(t.memory().InUse < held, "the returned memory is still in use")
	t.expect(t.address(t.vector(3)) != loan.Addr(), "memory was reused before the borrower's work had finished")
	b.release()
	t.expectValues(seen, 1)
}

func loanOutlivesOurStream(t *caseEnv) {
	library := t.newLibrary()
	handle, err := library.stream.NativeHandle(t.ctx)
	t.noError(err)
	x := t.vector(1)
	b := t.stall(library.stream)
	loan := t.lend(x, kernel.ReadWrite, handle)
	t.noError(t.do(library.stream, b.enqueue))
	library.add(library.at(loan.Addr()), 10)
	library.stream.Close()
	_, err = library.stream.NativeHandle(t.ctx)
	t.errorIs(err, platform.ErrClosed)

	t.noError(loan.Return())
	doubled := t.resultOf(func(s *scope) *tensor { return t.affine(s, 2, x, 0) })
	t.expectBlocked(t.stream)
	b.release()
	t.expectValues(doubled, 22)
}

func defaultStreamsCanBorrow(t *caseEnv) {
	x := t.vector(0)
	for handle := range uintptr(3) {
		t.noError(t.do(t.stream, func(s *scope) { t.addInPlace(s, x, 1) }))
		t.noError(t.lend(x, kernel.ReadWrite, handle).Return())
	}
	t.expectValues(x, 3)
	empty := t.lend(t.view(x, platform.Slice(0, 1, 1)), kernel.Read, 0)
	t.expect(empty.Addr() == 0, "an empty tensor is at %#x", empty.Addr())
}

// The loan is the last to hold wrapped memory, so returning it leads to a second release.
func releaseCanReturnALoan(t *caseEnv) {
	var releases atomic.Int32
	inner := t.ownOne(t.wrap(t.address(t.vector(1)), 1, func() { releases.Add(1) }))
	loan := t.lend(inner, kernel.Read, t.newLibrary().handle)
	t.noError(platform.Free(inner))
	t.noError(t.device.Sync(t.allowed()))
	t.expect(releases.Load() == 0, "wrapped memory was released while it was lent")

	returned := make(chan error, 1)
	outer := t.ownOne(t.wrap(t.address(t.vector(1)), 1, func() { returned <- loan.Return() }))
	t.noError(platform.Free(outer))
	t.noError(t.device.Sync(t.allowed()))
	t.noError(<-returned)
	t.noError(t.device.Sync(t.allowed()))
	t.expect(releases.Load() == 1, "it was released %d times", releases.Load())
}

func loanKeepsThePlatformOpen(t *caseEnv) {
	library := t.newLibrary()
	x := t.vector(7)
	loan := t.lend(x, kernel.Read, library.handle)
	t.errorIs(t.platform.Close(t.ctx), platform.ErrInvalid, "still lent")
	t.expectValuesOn(library.stream, library.at(loan.Addr()), 7)
	_, err := t.stream.Lend(t.ctx, x, kernel.Read, 0)
	t.errorIs(err, platform.ErrClosed)
	t.noError(loan.Return())
	t.noError(t.platform.Close(t.ctx))
}

func wrongLoansAreRefused(t *caseEnv) {
	x := t.vector(1)
	_, err := t.stream.Lend(t.ctx, x, 0, 0)
	t.errorIs(err, platform.ErrInvalid, "the access")
	_, err = t.stream.Lend(t.ctx, nil, kernel.Read, 0)
	t.errorIs(err, platform.ErrInvalid, "nil")
	_, err = t.stream.Lend(t.ctx, t.view(x, platform.Broadcast(4)), kernel.Write, 0)
	t.errorIs(err, platform.ErrInvalid, "broadcast")

	loan := t.lend(x, kernel.Read, 0)
	t.noError(loan.Return())
	t.errorIs(loan.Return(), platform.ErrClosed)
	t.noError(platform.Free(x))
	_, err = t.stream.Lend(t.ctx, x, kernel.Read, 0)
	t.errorIs(err, platform.ErrFreed)
}

func sharingCannotBeCaptured(t *caseEnv) {
	x := t.vector(1)
	for did, share := range map[string]func(*scope){
		"lent a tensor":           func(s *scope) { _, _ = t.stream.Lend(s.Context(), x, kernel.Read, 0) },
		"took a stream's handle":  func(s *scope) { _, _ = t.stream.NativeHandle(s.Context()) },
		"another library's event": func(s *scope) { _ = t.stream.AfterNative(s.Context(), 0) },
	} {
		step := single(func(s *scope, in *tensor) *tensor {
			share(s) // the capture fails even though the step ignores the error
			return t.affine(s, 2, in, 0)
		})
		_, err := t.platform.Capture(t.ctx, t.stream, platform.CaptureConfig{Step: step, Inputs: []*tensor{x}})
		t.errorIs(err, platform.ErrUncapturable, did)
	}

	// Nor can a stream that is being captured borrow. Here that is the one which a graph is lowered on.
	var refusal error
	step := single(func(s *scope, in *tensor) *tensor {
		s.Foreign("borrower", []*tensor{in}, nil, func(n kernel.Native) error {
			_, refusal = t.caps.Interop.RecordEvent(n.Stream)
			return nil
		})
		return t.affine(s, 2, in, 0)
	})
	graph, err := t.platform.Capture(t.ctx, t.stream, platform.CaptureConfig{Step: step, Inputs: []*tensor{x}})
	t.noError(err)
	t.cleanup(graph.Close)
	t.errorIs(refusal, platform.ErrInvalid, "being captured")
}

func wrappedMemoryHasStrides(t *caseEnv) {
	theirs := t.vector(ramp(0, 8)...)
	memory := platform.Borrowed{Addr: t.address(theirs) + 4, DType: platform.Float32, Shape: []int{3, 2}}
	for want, strides := range map[string][]int{"negative": {-1, 4}, "overlap": {1, 2}, "1 strides": {1}} {
		memory.Strides = strides
		_, err := t.stream.Wrap(t.ctx, memory)
		t.errorIs(err, platform.ErrInvalid, want)
	}
	memory.Strides = []int{1, 4}
	x := t.ownOne(t.stream.Wrap(t.ctx, memory))
	t.expectValues(x, 1, 5, 2, 6, 3, 7)
	t.noError(platform.Upload(t.allowed(), t.stream, x, ramp(10, 6)))
	t.expectValues(theirs, 0, 10, 12, 14, 4, 11, 13, 15)
}

func readOnlyMemoryIsNeverWritten(t *caseEnv) {
	memory := platform.Borrowed{Addr: t.address(t.vector(1)), DType: platform.Float32, Shape: []int{1}, ReadOnly: true}
	x := t.ownOne(t.stream.Wrap(t.ctx, memory))
	writable := t.vector(1)
	t.expect(t.view(x).ReadOnly() && !writable.ReadOnly(), "ReadOnly is wrong")
	t.errorIs(t.do(t.stream, func(s *scope) { t.addInPlace(s, x, 1) }), platform.ErrInvalid, "read-only")
	t.errorIs(platform.Upload(t.allowed(), t.stream, x, []float32{2}), platform.ErrInvalid, "read-only")

	writer := t.newStep(single(func(s *scope, x *tensor) *tensor { return t.affine(s, 2, t.addInPlace(s, x, 1), 0) }))
	t.errorIs(writer.prime(writable).callError(x), platform.ErrInvalid, "read-only")
	t.expectValues(writer.call(writable), 6)
	if t.caps.Graphs != nil {
		closesOver := single(func(s *scope, in *tensor) *tensor { return t.sum(s, in, t.addInPlace(s, s.View(x), 1)) })
		cfg := platform.CaptureConfig{Step: closesOver, Inputs: []*tensor{writable}}
		_, err := t.platform.Capture(t.ctx, t.stream, cfg)
		t.errorIs(err, platform.ErrInvalid, "read-only")
	}

	reader := t.newStep(t.affineStep(2, 0)).prime(x)
	t.expectValues(reader.call(x), 2)
	t.expectCounts(reader.runner, 1, 0, 1)
}
