package main

import (
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"

	"github.com/samber/lo"
)

// roots has the powers of the root of unity that the transform multiplies by.
var roots = lo.Times(length, func(i int) complex128 { return cmplx.Rect(1, -2*math.Pi*float64(i)/length) })

// A batch is some signals, each of which is one tone in noise.
type batch struct {
	samples []float32
	tones   []int // the bin of each
}

func newBatch(random *rand.Rand, rows int) batch {
	var b batch
	for range rows {
		tone := 1 + random.IntN(bins-2)
		b.tones = append(b.tones, tone)
		for i := range length {
			b.samples = append(b.samples, float32(real(roots[i*tone%length])+random.NormFloat64()))
		}
	}
	return b
}

// coefficient returns one bin of a signal's spectrum, by the definition of the transform.
func coefficient(signal []float32, bin int) (sum complex128) {
	for i, sample := range signal {
		sum += complex(float64(sample), 0) * roots[i*bin%length]
	}
	return sum
}

// check compares the peaks that the device has found with the tones.
func (b batch) check(found []int32, powers []float32) error {
	const tolerance = 1e-4
	for row, tone := range b.tones {
		magnitude := cmplx.Abs(coefficient(b.samples[row*length:][:length], tone))
		want := magnitude * magnitude
		near := math.Abs(float64(powers[row])-want) <= tolerance*want
		if int(found[row]) != tone || !near {
			return fmt.Errorf("signal %d has a power of %g in bin %d, but the device found %g in bin %d",
				row, want, tone, powers[row], found[row])
		}
	}
	return nil
}
