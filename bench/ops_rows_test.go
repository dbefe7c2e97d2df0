package bench

import (
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// An operation is Reprise's side of a row in ops_rows.py, which gives the operands.
type operation func(s *platform.Scope, in []*platform.Tensor) *platform.Tensor

var operations = map[string]operation{
	"matmul-batched":     matMul,
	"matmul-vector":      matMul,
	"softmax-scores":     softmax,
	"softmax-vocabulary": softmax,
	"sum-all": func(s *platform.Scope, in []*platform.Tensor) *platform.Tensor {
		return ops.ReduceSum(s, in[0])
	},
	"sum-middle": func(s *platform.Scope, in []*platform.Tensor) *platform.Tensor {
		return ops.Sum(s, in[0], 1)
	},
	"layer-norm": func(s *platform.Scope, in []*platform.Tensor) *platform.Tensor {
		return ops.LayerNorm(s, in[0], -1, ops.NormConfig{Weight: in[1], Bias: in[2]})
	},
	"cast": func(s *platform.Scope, in []*platform.Tensor) *platform.Tensor {
		return ops.Cast(s, in[0], platform.Float16)
	},
	"bias-add": func(s *platform.Scope, in []*platform.Tensor) *platform.Tensor {
		return ops.Add(s, in[0], in[1])
	},
	"split-heads": func(s *platform.Scope, in []*platform.Tensor) *platform.Tensor {
		// A cast to the same type is a contiguous copy.
		return ops.Cast(s, s.View(in[0], platform.Transpose(1, 2)), in[0].DType())
	},
	"gather": func(s *platform.Scope, in []*platform.Tensor) *platform.Tensor {
		return ops.Gather(s, in[0], in[1])
	},

	"conv-3x3":     conv3x3,
	"conv-3x3-f32": conv3x3,
	"conv-1x1": func(s *platform.Scope, in []*platform.Tensor) *platform.Tensor {
		return ops.Conv(s, in[0], in[1], nil, ops.ConvConfig{})
	},
	"conv-dilated": func(s *platform.Scope, in []*platform.Tensor) *platform.Tensor {
		return ops.Conv(s, in[0], in[1], in[2], ops.ConvConfig{Padding: []int{9}, Dilation: []int{3}})
	},
	"conv-transposed": func(s *platform.Scope, in []*platform.Tensor) *platform.Tensor {
		return ops.ConvTranspose(s, in[0], in[1], in[2], ops.ConvConfig{Stride: []int{8}, Padding: []int{4}})
	},
	"conv-depthwise": func(s *platform.Scope, in []*platform.Tensor) *platform.Tensor {
		return ops.Conv(s, in[0], in[1], nil, ops.ConvConfig{Padding: []int{1}, Groups: in[0].Dim(1)})
	},

	"attention-padded": func(s *platform.Scope, in []*platform.Tensor) *platform.Tensor {
		return ops.Attention(s, in[0], in[1], in[2], ops.AttentionConfig{Mask: in[3]})
	},
	"attention-long": func(s *platform.Scope, in []*platform.Tensor) *platform.Tensor {
		return ops.Attention(s, in[0], in[1], in[2], ops.AttentionConfig{})
	},
	"attention-causal": func(s *platform.Scope, in []*platform.Tensor) *platform.Tensor {
		return ops.Attention(s, in[0], in[1], in[2], ops.AttentionConfig{Causal: true})
	},
}

func matMul(s *platform.Scope, in []*platform.Tensor) *platform.Tensor {
	return ops.MatMul(s, in[0], in[1])
}

func softmax(s *platform.Scope, in []*platform.Tensor) *platform.Tensor {
	return ops.Softmax(s, in[0], -1)
}

func conv3x3(s *platform.Scope, in []*platform.Tensor) *platform.Tensor {
	return ops.Conv(s, in[0], in[1], nil, ops.ConvConfig{Padding: []int{1}})
}
