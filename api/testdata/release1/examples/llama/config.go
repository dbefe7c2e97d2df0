package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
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

	// Transformers 5 moved the first two into the third.
	Theta   float64 `json:"rope_theta"`
	Scaling *rope   `json:"rope_scaling"`
	Rope    *rope   `json:"rope_parameters"`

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

type rope struct {
	Type    string  `json:"rope_type"`
	OldType string  `json:"type"`
	Theta   float64 `json:"rope_theta"`
	Factor  float64 `json:"factor"`
	Rotary  float64 `json:"partial_rotary_factor"`
}

func (r *rope) kind() string {
	if r == nil {
		return "default"
	}
	return cmp.Or(r.Type, r.OldType, lo.Ternary(r.Factor == 0, "default", "scaled"))
}

// An idList is one id, or a list of them.
type idList []int32

func (l *idList) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && string(data) != "null" {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]int32)(l))
}

// maxJSONBytes is several times the largest published tokenizer.
const maxJSONBytes = 256 << 20

var byteOrderMark = []byte("\ufeff")

func readJSON[T any](dir, name string, into *T) error {
	path := filepath.Join(dir, name)
	if info, err := os.Stat(path); err == nil && info.Size() > maxJSONBytes {
		return fmt.Errorf("%s has %d bytes; the limit is %d", name, info.Size(), maxJSONBytes)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(bytes.TrimPrefix(data, byteOrderMark), into); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func unsupported(file, setting string, value any) error {
	return fmt.Errorf("%s: %s is %v, which this example does not support", file, setting, value)
}

func readConfig(dir string) (*config, error) {
	// The defaults are those of transformers.
	c := &config{dir: dir, Type: "llama", Activation: "silu", Context: 2048, Epsilon: 1e-6, Theta: 10000, Rotary: 1, EndTokens: idList{2}}
	if err := readJSON(dir, "config.json", c); err != nil {
		return nil, err
	}
	c.KVHeads, c.HeadWidth = cmp.Or(c.KVHeads, c.Heads), cmp.Or(c.HeadWidth, c.Width/max(c.Heads, 1))
	if c.Rope != nil {
		c.Theta, c.Rotary = cmp.Or(c.Rope.Theta, c.Theta), cmp.Or(c.Rope.Rotary, c.Rotary)
	}

	size := func(n int) bool { return n > 0 && n < 1<<30 }
	for _, setting := range []struct {
		name  string
		value any
		ok    bool
	}{
		{"model_type", c.Type, c.Type == "llama"},
		{"architectures", c.Architectures, len(c.Architectures) == 0 || strings.EqualFold(c.Architectures[0], "LlamaForCausalLM")},
		{"hidden_act", c.Activation, c.Activation == "silu" || c.Activation == "swish"},
		{"attention_bias", c.AttentionBias, !c.AttentionBias},
		{"mlp_bias", c.MLPBias, !c.MLPBias},
		{"sliding_window", lo.FromPtr(c.Window), c.Window == nil},
		{"quantization_config", "set", len(c.Quantization) == 0},
		{"rope_scaling", c.Scaling.kind(), c.Scaling.kind() == "default"},
		{"rope_parameters", c.Rope.kind(), c.Rope.kind() == "default"},
		{"partial_rotary_factor", c.Rotary, c.Rotary == 1},
		{"rope_interleaved", c.Interleaved, !c.Interleaved},
		{"rope_theta", c.Theta, c.Theta > 0},
		{"rms_norm_eps", c.Epsilon, c.Epsilon >= 0},
		{"hidden_size", c.Width, size(c.Width)},
		{"intermediate_size", c.FFN, size(c.FFN)},
		{"num_hidden_layers", c.Layers, size(c.Layers)},
		{"num_attention_heads", c.Heads, size(c.Heads)},
		{"num_key_value_heads", c.KVHeads, size(c.KVHeads) && c.Heads%c.KVHeads == 0},
		{"head_dim", c.HeadWidth, size(c.HeadWidth) && (c.HeadWidth%2 == 0 && c.HeadWidth <= 64 || c.HeadWidth%8 == 0 && c.HeadWidth <= 256)},
		{"vocab_size", c.Vocabulary, size(c.Vocabulary)},
		{"max_position_embeddings", c.Context, size(c.Context)},
	} {
		if !setting.ok {
			return nil, unsupported("config.json", setting.name, setting.value)
		}
	}
	return c, nil
}
