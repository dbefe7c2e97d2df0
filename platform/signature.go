package platform

import (
	"encoding/binary"
	"fmt"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/record"
	"github.com/reprise/reprise/platform/kernel"
)

// AppendSignature is for code that keeps its own cache of graphs, as package runner does. It appends to b what a graph
// captured on s requires of its tensors: the device; each input's type, shape, strides, alignment, and overlap with the
// other inputs; and the identity of each resident. The bytes are for comparing within one platform, and have no other
// meaning.
func AppendSignature(b []byte, s *Stream, inputs, resident []*Tensor) ([]byte, error) {
	if !s.valid() {
		return nil, errNoStream
	}
	var inputRoom, residentRoom [device.InlineArgs]*device.Operand
	in, res, err := s.appendOperands(inputRoom[:0], residentRoom[:0], inputs, resident)
	if err != nil {
		return nil, err
	}
	b = binary.AppendUvarint(b, uint64(s.device.index))
	return record.AppendSignature(b, in, res), nil
}

// appendOperands checks the inputs and the residents of a graph on s, and appends them to in and res.
func (s *Stream) appendOperands(
	in, res []*device.Operand, inputs, resident []*Tensor,
) (_, _ []*device.Operand, _ error) {
	for i, t := range inputs {
		err := s.checkOperand(t)
		if err == nil && t.IsPinned() {
			err = invalid("a graph's inputs must be on the device, not %v", t)
		}
		if err != nil {
			return in, res, fmt.Errorf("input %d at %v: %w", i, kernel.Here(), err)
		}
		in = append(in, &t.operand)
	}
	for i, t := range resident {
		if err := s.checkOperand(t); err != nil {
			return in, res, fmt.Errorf("resident %d at %v: %w", i, kernel.Here(), err)
		}
		res = append(res, &t.operand)
	}
	return in, res, nil
}

func (s *Stream) checkOperand(t *Tensor) error {
	if err := t.checkUsableOn(s); err != nil {
		return err
	}
	if t.operand.Ref == nil {
		return invalid("it is a placeholder in a recording")
	}
	return nil
}
