package conformance

import (
	"slices"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// These cases hold the cost of a strided tensor to its elements, and not to its runs or its span.
func stridedCases() []testCase {
	return []testCase{
		define("device/strided-transfers-are-one-command", stridedTransfersAreOneCommand),
		define("device/strided-transfers-go-in-pieces", stridedTransfersGoInPieces),
		define("clone/gaps-in-inputs-are-not-copied", gapsInInputsAreNotCopied, graphs),
	}
}

// foreignRead hands x to a library that only reads it. A graph cannot point that at its caller's memory.
func (t *caseEnv) foreignRead(s *scope, x *tensor) {
	s.Foreign("library", []*tensor{x}, nil, func(kernel.Native) error { return nil })
}

func stridedTransfersAreOneCommand(t *caseEnv) {
	transfers := 0
	t.spy.rewrite = func(cmd driver.Command) driver.Command {
		if many, ok := cmd.(*driver.CopyMany); ok {
			transfers += len(many.Transfers)
		}
		return cmd
	}
	transposes[uint8](t)
	transposes[kernel.F16](t)
	transposes[int32](t)
	transposes[int64](t)
	t.expect(transfers == 0 || !t.caps.StridedCopy, "the elements went in %d transfers", transfers)
}

func transposes[T uint8 | kernel.F16 | int32 | int64](t *caseEnv) {
	const rows, columns = 1001, 37
	data, transposed := make([]T, rows*columns), make([]T, rows*columns)
	for i := range data {
		data[i] = T(i % 251)
		transposed[i%columns*rows+i/columns] = data[i]
	}
	x := upload(t, make([]T, len(data)), rows, columns)
	view := t.view(x, platform.Transpose(0, 1))
	t.noError(platform.Upload(t.ctx, t.stream, view, transposed))
	expectEqual(t, read[T](t, t.stream, x), data)
	expectEqual(t, read[T](t, t.stream, view), transposed)

	pending, err := platform.StartDownload[T](t.ctx, t.stream, t.view(x, platform.Index(1, 3)))
	t.noError(err)
	column, err := pending.Wait(t.ctx)
	t.noError(err)
	expectEqual(t, column, transposed[3*rows:4*rows])
}

// The data is more than is staged at once, and a piece ends within a row.
func stridedTransfersGoInPieces(t *caseEnv) {
	const rows, width = 5, 1_000_003
	whole := t.resultOf(func(s *scope) *tensor { return s.Zeros(platform.Int64, rows, width+1) })
	data := make([]int64, rows*width)
	for i := range data {
		data[i] = int64(i + 1)
	}
	view := t.view(whole, platform.Slice(1, 0, width))
	t.noError(platform.Upload(t.ctx, t.stream, view, data))
	expectEqual(t, read[int64](t, t.stream, view), data)
	expectEqual(t, read[int64](t, t.stream, t.view(whole, platform.Index(0, rows-1))), append(data[(rows-1)*width:], 0))
	expectEqual(t, read[int64](t, t.stream, t.view(whole, platform.Index(1, width))), make([]int64, rows))
}

func gapsInInputsAreNotCopied(t *caseEnv) {
	const rows, pitch, width = 20, 1 << 16, 4
	sparse := func() (whole, view *tensor) {
		whole = upload(t, slices.Repeat([]float32{1}, rows*pitch), rows, pitch)
		return whole, t.view(whole, platform.Slice(1, 1, 1+width))
	}
	_, example := sparse()
	g := t.capture(single(func(s *scope, x *tensor) *tensor {
		t.foreignRead(s, x)
		return t.affine(s, 3, t.addInPlace(s, x, 1), 0)
	}), example)
	t.expect(g.Info().CopyBytes <= 3*4*rows*width, "each replay copies %d bytes", g.Info().CopyBytes)

	for range 2 {
		whole, view := sparse()
		t.expectValues(t.replay(g, view), slices.Repeat([]float32{6}, rows*width)...)
		edge := t.view(whole, platform.Slice(1, 0, width+2))
		t.expectValues(edge, slices.Repeat([]float32{1, 2, 2, 2, 2, 1}, rows)...)
	}
}
