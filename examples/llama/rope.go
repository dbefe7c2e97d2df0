package main

import (
	"cmp"
	"math"

	"github.com/samber/lo"
)

// rope is the settings of the rotary position embedding (RoPE), which turns each pair of a head's elements by
// the position times that pair's frequency.
type rope struct {
	Type    string  `json:"rope_type"`
	OldType string  `json:"type"`
	Theta   float64 `json:"rope_theta"`
	Rotary  float64 `json:"partial_rotary_factor"`

	// These are for the type llama3.
	Factor          float64 `json:"factor"`
	Low             float64 `json:"low_freq_factor"`
	High            float64 `json:"high_freq_factor"`
	OriginalContext int     `json:"original_max_position_embeddings"`
}

// settleRope completes c.Rope, preferring what transformers prefers. It returns the setting that it came from.
func (c *config) settleRope() (setting string) {
	setting = "rope_parameters"
	if c.Scaling != (rope{}) {
		setting = "rope_scaling"
		c.Rope = c.Scaling
	}
	r := &c.Rope
	r.Type = cmp.Or(r.Type, r.OldType, lo.Ternary(r.Factor == 0, "default", "scaled"))
	r.Theta = cmp.Or(r.Theta, c.Theta)
	r.Rotary = cmp.Or(r.Rotary, c.Rotary)
	r.OriginalContext = cmp.Or(c.OriginalContext, r.OriginalContext, c.Context)
	return setting
}

// frequency returns the radians that pair i of a head turns from one position to the next.
func (r rope) frequency(i, pairs int) float64 {
	frequency := math.Pow(r.Theta, -float64(i)/float64(pairs))
	if r.Type != "llama3" {
		return frequency
	}
	// A pair that makes fewer than Low full turns in the original context is slowed by Factor. One that makes
	// more than High is unchanged, and those between get a blend of the two.
	turns := float64(r.OriginalContext) * frequency / (2 * math.Pi)
	unchanged := lo.Clamp((turns-r.Low)/(r.High-r.Low), 0, 1)
	return unchanged*frequency + (1-unchanged)*frequency/r.Factor
}

// rotations returns the elements of model.rotations.
func rotations(cfg *config, positions int) []float32 {
	width := cfg.HeadWidth
	half := width / 2
	table := make([]float32, positions*2*width)
	for i := range half {
		frequency := float32(cfg.Rope.frequency(i, half))
		for position := range positions {
			sin, cos := math.Sincos(float64(float32(position) * frequency))
			row := table[position*2*width:]
			row[i] = float32(cos)
			row[half+i] = float32(cos)
			row[width+i] = float32(-sin)
			row[width+half+i] = float32(sin)
		}
	}
	return table
}
