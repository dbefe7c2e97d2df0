package ops_test

import (
	"context"
	"fmt"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

func Example() {
	ctx := context.Background()
	p := lo.Must(platform.New(cpu.New(), platform.Config{}))
	defer func() { lo.Must0(p.Close(ctx)) }()
	stream := lo.Must(lo.Must(p.Device(0)).NewStream())

	out := lo.Must(stream.Run(ctx, func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
		m := platform.Const(s, []float32{1, 2, 3, 4}, 2, 2)
		return []*platform.Tensor{ops.MatMul(s, m, s.View(m, platform.Transpose(0, 1)))}, nil
	}))
	result := make([]float32, 4)
	lo.Must0(platform.Download(ctx, stream, out[0], result))
	fmt.Println(result)
	// Output: [5 11 11 25]
}
