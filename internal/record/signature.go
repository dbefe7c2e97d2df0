package record

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/platform/kernel"
)

// Serves reports whether a graph of this recording could be replayed on the tensors.
func (r *Recording) Serves(inputs, resident []*device.Operand) bool {
	signature := AppendSignature(make([]byte, 0, 16*device.InlineArgs), inputs, resident)
	return string(signature) == r.signature && r.aliasesAlike(inputs)
}

// AppendSignature appends everything about a call's tensors that a recording
// may depend on: each input's layout, alignment and overlap with the others, and
// each resident's identity.
func AppendSignature(b []byte, inputs, resident []*device.Operand) []byte {
	b = binary.AppendUvarint(b, uint64(len(inputs)))
	for _, in := range inputs {
		b = appendLayout(b, in.Layout)
		b = append(b, byte(in.Offset%kernel.MaxAlign))
	}
	if mayShareStorage(inputs) {
		b = appendOverlaps(b, inputs)
	}
	b = append(b, 0)
	for _, r := range resident {
		b = appendLayout(b, r.Layout)
		b = binary.AppendUvarint(b, r.Ref.Storage().ID)
		b = binary.AppendUvarint(b, uint64(r.Offset))
	}
	return b
}

// mayShareStorage is false for the usual call, whose few inputs each have storage of their own.
func mayShareStorage(inputs []*device.Operand) bool {
	if len(inputs) > device.InlineArgs {
		return true
	}
	for i, in := range inputs {
		for _, earlier := range inputs[:i] {
			if in.Ref.Storage() == earlier.Ref.Storage() {
				return true
			}
		}
	}
	return false
}

// appendOverlaps appends the place of each input that overlaps earlier ones.
func appendOverlaps(b []byte, inputs []*device.Operand) []byte {
	for i, leader := range appendLeaders(make([]int, 0, device.InlineArgs), inputs) {
		if leader != i {
			b = binary.AppendUvarint(b, uint64(i))
			b = binary.AppendUvarint(b, uint64(leader))
			b = binary.AppendVarint(b, int64(inputs[i].Offset-inputs[leader].Offset))
		}
	}
	return b
}

// appendLeaders appends to an empty list, for each input, the index of the first input that a chain of overlaps joins
// it to. That is most often its own.
func appendLeaders(leaders []int, inputs []*device.Operand) []int {
	sorted := make([]int, 0, device.InlineArgs)
	for i, in := range inputs {
		leaders = append(leaders, i)
		if in.Layout.Span() > 0 {
			sorted = append(sorted, i)
		}
	}
	slices.SortFunc(sorted, func(i, j int) int {
		a, b := inputs[i], inputs[j]
		return cmp.Or(cmp.Compare(a.Ref.Storage().ID, b.Ref.Storage().ID), cmp.Compare(a.Offset, b.Offset))
	})
	for len(sorted) > 0 {
		chain := sorted[:chainLength(sorted, inputs)]
		leader := slices.Min(chain)
		for _, i := range chain {
			leaders[i] = leader
		}
		sorted = sorted[len(chain):]
	}
	return leaders
}

// chainLength returns how many of the inputs, in order of address, form a chain of overlaps with the first.
func chainLength(sorted []int, inputs []*device.Operand) int {
	first := inputs[sorted[0]]
	end := first.Extent().To
	for n, i := range sorted {
		if inputs[i].Ref.Storage() != first.Ref.Storage() || inputs[i].Offset >= end {
			return n
		}
		end = max(end, inputs[i].Extent().To)
	}
	return len(sorted)
}

func appendLayout(b []byte, l kernel.Layout) []byte {
	b = append(b, byte(l.DType()), byte(l.Rank()))
	for d := range l.Rank() {
		b = binary.AppendUvarint(b, uint64(l.Dim(d)))
		b = binary.AppendUvarint(b, uint64(l.Stride(d)))
	}
	return b
}
