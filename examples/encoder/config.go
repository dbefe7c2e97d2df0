package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// config is a model's config.json.
type config struct {
	Width      int     `json:"hidden_size"`
	Hidden     int     `json:"intermediate_size"`
	Layers     int     `json:"num_hidden_layers"`
	Heads      int     `json:"num_attention_heads"`
	Vocabulary int     `json:"vocab_size"`
	Positions  int     `json:"max_position_embeddings"`
	Segments   int     `json:"type_vocab_size"`
	Epsilon    float64 `json:"layer_norm_eps"`

	// These are read only to refuse the models that compute something else.
	Type         string `json:"model_type"`
	Activation   string `json:"hidden_act"`
	PositionType string `json:"position_embedding_type"`
	IsDecoder    bool   `json:"is_decoder"`
}

func readConfig(dir string) (config, error) {
	path := filepath.Join(dir, "config.json")
	text, err := os.ReadFile(path)
	if err != nil {
		return config{}, err
	}
	// The defaults are those of transformers.
	c := config{Positions: 512, Segments: 2, Epsilon: 1e-12, Type: "bert", Activation: "gelu", PositionType: "absolute"}
	err = json.Unmarshal(text, &c)
	if err == nil {
		err = c.check()
	}
	if err != nil {
		return config{}, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func (c config) check() error {
	for _, setting := range []struct{ name, got, want string }{
		{"model_type", c.Type, "bert"},
		{"hidden_act", c.Activation, "gelu"},
		{"position_embedding_type", c.PositionType, "absolute"},
		{"is_decoder", fmt.Sprint(c.IsDecoder), "false"},
	} {
		if setting.got != setting.want {
			return fmt.Errorf("%s is %q, but this example supports only %q", setting.name, setting.got, setting.want)
		}
	}
	for _, size := range []struct {
		name  string
		value int
	}{
		{"hidden_size", c.Width},
		{"intermediate_size", c.Hidden},
		{"num_hidden_layers", c.Layers},
		{"num_attention_heads", c.Heads},
		{"vocab_size", c.Vocabulary},
		{"max_position_embeddings", c.Positions},
		{"type_vocab_size", c.Segments},
	} {
		if size.value < 1 {
			return fmt.Errorf("%s must be given, and be positive", size.name)
		}
	}
	if c.Width%c.Heads != 0 {
		return fmt.Errorf("hidden_size %d is not a multiple of num_attention_heads %d", c.Width, c.Heads)
	}
	if c.Epsilon <= 0 {
		return fmt.Errorf("layer_norm_eps is %g, but must be positive", c.Epsilon)
	}
	return nil
}
