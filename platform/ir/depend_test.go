package ir_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/internal/irtest"
	"github.com/reprise/reprise/platform/ir"
)

var (
	read      = irtest.Read
	write     = irtest.Write
	readWrite = irtest.ReadWrite
)

func TestDependenciesFollowReadsAndWrites(t *testing.T) {
	b := irtest.New(t)
	x, y, z := b.Temporary(4), b.Temporary(4), b.Temporary(4)
	first := b.Fill(x, 0)
	left := b.Launch("left", write(y), read(x))
	right := b.Launch("right", write(z), read(x), read(x))
	overwrite := b.Fill(x, 1)
	update := b.Launch("update", readWrite(x), read(x))
	again := b.Fill(x, 2)

	after := b.Graph().Dependencies()
	assert.Empty(t, after[first])
	assert.Equal(t, []int{first}, after[left], "a read follows the last write")
	assert.Equal(t, []int{first}, after[right], "a read does not follow another read")
	assert.Equal(t, []int{first, left, right}, after[overwrite], "a write follows the reads since the last write")
	assert.Equal(t, []int{overwrite}, after[update], "a node does not follow itself")
	assert.Equal(t, []int{update}, after[again], "a write follows the last write")
}

func TestAnchoredNodesKeepTheirPlace(t *testing.T) {
	for name, addAnchor := range map[string]func(*irtest.Builder) int{
		"foreign":                     func(b *irtest.Builder) int { return b.Foreign("lib", write(b.Temporary(1))) },
		"library that writes nothing": func(b *irtest.Builder) int { return b.Library("lib", read(b.Input(1))) },
		"writes nothing":              func(b *irtest.Builder) int { return b.Launch("print", read(b.Input(1))) },
	} {
		t.Run(name, func(t *testing.T) {
			b := irtest.New(t)
			first := b.Fill(b.Temporary(1), 0)
			second := b.Fill(b.Temporary(1), 0)
			anchor := addAnchor(b)
			third := b.Fill(b.Temporary(1), 0)
			fourth := b.Fill(b.Temporary(1), 0)

			after := b.Graph().Dependencies()
			assert.Empty(t, after[second])
			assert.Equal(t, []int{first, second}, after[anchor])
			assert.Equal(t, []int{anchor}, after[third])
			assert.Equal(t, []int{anchor}, after[fourth])
		})
	}
}

func TestUsage(t *testing.T) {
	b := irtest.New(t)
	x := b.Input(16)
	y := b.Temporary(16)
	unused := b.Captured(4)
	b.Fill(b.Slice(y, 2, 4), 0)
	b.Launch("add", write(b.Slice(y, 6, 8)), read(b.Slice(x, 1, 3)), irtest.Scalar(2))
	b.Launch("print", read(b.Slice(y, 0, 3)))
	b.Return(b.Slice(y, 3, 4), b.Slice(y, 7, 9))

	usage := b.Graph().Usage()
	assert.Equal(t, ir.Usage{First: 1, Last: 1, Touched: ir.Extent{From: 4, To: 12}}, usage[x.Buffer])
	assert.Equal(t, ir.Usage{
		First:    0,
		Last:     2,
		Touched:  ir.Extent{From: 0, To: 32},
		Written:  ir.Extent{From: 8, To: 32},
		Returned: ir.Extent{From: 12, To: 36},
	}, usage[y.Buffer])
	assert.Equal(t, ir.Usage{First: -1, Last: -1}, usage[unused.Buffer])
}
