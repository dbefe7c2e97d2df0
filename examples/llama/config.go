package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/samber/lo"
)

// config is a model's config.json.
type config struct {
	dir string

	Type       string  `json:"model_type"`
	Width      int     `json:"hidden_size"`
	FFN        int     `json:"intermediate_size"`
	Layers     int     `json:"num_hidden_layers"`
	Heads      int     `json:"num_attention_heads"`
	KVHeads    int     `json:"num_key_value_heads"`
	HeadWidth  int     `json:"head_dim"`
	Vocabulary int     `json:"vocab_size"`
	Context    int     `json:"max_position_embeddings"`
	Epsilon    float32 `json:"rms_norm_eps"`
	Tied       bool    `json:"tie_word_embeddings"`
	EndTokens  idList  `json:"eos_token_id"`

	// Transformers 5 moved the others into Rope, and settleRope does the same.
	Theta           float64 `json:"rope_theta"`
	OriginalContext int     `json:"original_max_position_embeddings"`
	Scaling         rope    `json:"rope_scaling"`
	Rope            rope    `json:"rope_parameters"`

	// These are read only to be refused.
	Architectures []string                   `json:"architectures"`
	Activation    string                     `json:"hidden_act"`
	AttentionBias bool                       `json:"attention_bias"`
	MLPBias       bool                       `json:"mlp_bias"`
	Window        *int                       `json:"sliding_window"`
	Rotary        float64                    `json:"partial_rotary_factor"`
	Interleaved   bool                       `json:"rope_interleaved"`
	Quantization  map[string]json.RawMessage `json:"quantization_config"`
}

// An idList is one id, or a list of them.
type idList []int32

func (l *idList) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && string(data) != "null" {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]int32)(l))
}

func unsupported(file, setting string, value any) error {
	return fmt.Errorf("%s: %s is %v, which this example does not support", file, setting, value)
}

func readConfig(dir string) (*config, error) {
	// The defaults are those of transformers.
	c := &config{dir: dir, Type: "llama", Activation: "silu", Context: 2048, Epsilon: 1e-6, Theta: 10000, Rotary: 1}
	if err := readJSON(dir, "config.json", c); err != nil {
		return nil, err
	}
	c.KVHeads = cmp.Or(c.KVHeads, c.Heads)
	c.HeadWidth = cmp.Or(c.HeadWidth, c.Width/max(c.Heads, 1))
	ropeSetting := c.settleRope()
	scaled := c.Rope.Type == "llama3"
	isLlama := len(c.Architectures) == 0 || strings.EqualFold(c.Architectures[0], "LlamaForCausalLM")
	// The attention kernel takes heads of these two kinds.
	narrowHead := c.HeadWidth%2 == 0 && c.HeadWidth <= 64
	wideHead := c.HeadWidth%8 == 0 && c.HeadWidth <= 256

	size := func(n int) bool { return n > 0 && n < 1<<30 }
	for _, setting := range []struct {
		name  string
		value any
		ok    bool
	}{
		{"model_type", c.Type, c.Type == "llama"},
		{"architectures", c.Architectures, isLlama},
		{"hidden_act", c.Activation, c.Activation == "silu" || c.Activation == "swish"},
		{"attention_bias", c.AttentionBias, !c.AttentionBias},
		{"mlp_bias", c.MLPBias, !c.MLPBias},
		{"sliding_window", lo.FromPtr(c.Window), c.Window == nil},
		{"quantization_config", "set", len(c.Quantization) == 0},
		{ropeSetting, c.Rope.Type, c.Rope.Type == "default" || scaled},
		{ropeSetting + ".factor", c.Rope.Factor, !scaled || c.Rope.Factor >= 1},
		{ropeSetting + ".low_freq_factor", c.Rope.Low, !scaled || c.Rope.Low > 0},
		{ropeSetting + ".high_freq_factor", c.Rope.High, !scaled || c.Rope.High > c.Rope.Low},
		{"original_max_position_embeddings", c.Rope.OriginalContext, !scaled || size(c.Rope.OriginalContext)},
		{"partial_rotary_factor", c.Rope.Rotary, c.Rope.Rotary == 1},
		{"rope_interleaved", c.Interleaved, !c.Interleaved},
		{"rope_theta", c.Rope.Theta, c.Rope.Theta > 0},
		{"rms_norm_eps", c.Epsilon, c.Epsilon >= 0},
		{"hidden_size", c.Width, size(c.Width)},
		{"intermediate_size", c.FFN, size(c.FFN)},
		{"num_hidden_layers", c.Layers, size(c.Layers)},
		{"num_attention_heads", c.Heads, size(c.Heads)},
		{"num_key_value_heads", c.KVHeads, size(c.KVHeads) && c.Heads%c.KVHeads == 0},
		{"head_dim", c.HeadWidth, size(c.HeadWidth) && (narrowHead || wideHead)},
		{"vocab_size", c.Vocabulary, size(c.Vocabulary)},
		{"max_position_embeddings", c.Context, size(c.Context)},
	} {
		if !setting.ok {
			return nil, unsupported("config.json", setting.name, setting.value)
		}
	}
	err := c.readEndTokens()
	if err != nil {
		return nil, err
	}
	return c, nil
}

// readEndTokens applies generation_config.json. As in transformers, a model that has that file takes its end
// tokens from it alone, even if it lists none.
func (c *config) readEndTokens() error {
	var generation struct {
		EndTokens idList `json:"eos_token_id"`
	}
	err := readJSON(c.dir, "generation_config.json", &generation)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	c.EndTokens = generation.EndTokens
	return err
}
