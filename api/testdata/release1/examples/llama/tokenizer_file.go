package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
)

// A tokenizer is a tokenizer.json of the SentencePiece kind, as Llama 2 has.
type tokenizer struct {
	Added               []addedToken `json:"added_tokens"`
	Normalizer          *stage       `json:"normalizer"`
	PreTokenizer        *stage       `json:"pre_tokenizer"`
	Processor           *stage       `json:"post_processor"`
	Decoder             *stage       `json:"decoder"`
	Truncation, Padding *struct{}
	Model               struct {
		Type         string     `json:"type"`
		Vocabulary   vocabulary `json:"vocab"`
		Merges       []pair     `json:"merges"`
		Unknown      string     `json:"unk_token"`
		FuseUnknown  bool       `json:"fuse_unk"`
		ByteFallback bool       `json:"byte_fallback"`
		IgnoreMerges bool       `json:"ignore_merges"`
		Dropout      float64    `json:"dropout"`
		Prefix       string     `json:"continuing_subword_prefix"`
		Suffix       string     `json:"end_of_word_suffix"`
	} `json:"model"`

	ranks  map[pair]int
	pieces map[int32]string // by id, less the special tokens
	// longest is the most bytes that one token spells.
	longest int
}

type addedToken struct {
	ID                                  int32
	Content                             string
	Special, Normalized, LStrip, RStrip bool
	SingleWord                          bool `json:"single_word"`
}

// A stage is a step of any of the four pipelines, with the fields of every type.
type stage struct {
	Type                              string
	Normalizers, Decoders, Processors []*stage
	PreTokenizers                     []*stage
	Pattern                           struct{ String string }
	Content, Prepend, Replacement     string
	Start, Stop                       int
	AddPrefix                         *bool `json:"add_prefix_space"`
	Split                             *bool
	Scheme                            string `json:"prepend_scheme"`
	Single                            []struct{ SpecialToken *struct{ ID string } }
	Specials                          map[string]struct{ IDs []int32 } `json:"special_tokens"`
}

// steps flattens sequences. s may be nil.
func (s *stage) steps() []*stage {
	switch {
	case s == nil:
		return nil
	case s.Type != "Sequence":
		return []*stage{s}
	}
	return lo.FlatMap(slices.Concat(s.Normalizers, s.PreTokenizers, s.Processors, s.Decoders), func(s *stage, _ int) []*stage { return s.steps() })
}

type vocabulary map[string]int32

// UnmarshalJSON passes over the list that a Unigram model has, so that the model can
// be refused by name.
func (v *vocabulary) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return nil
	}
	return json.Unmarshal(data, (*map[string]int32)(v))
}

// A pair is a merge, which older files write as "left right".
type pair [2]string

func (p *pair) UnmarshalJSON(data []byte) error {
	var joined string
	if json.Unmarshal(data, &joined) == nil {
		p[0], p[1], _ = strings.Cut(joined, " ")
		return nil
	}
	return json.Unmarshal(data, (*[2]string)(p))
}

func readTokenizer(dir string) (*tokenizer, error) {
	t := &tokenizer{ranks: map[pair]int{}}
	if err := readJSON(dir, "tokenizer.json", t); err != nil {
		return nil, err
	}
	if err := t.validate(); err != nil {
		return nil, err
	}
	for rank, merge := range t.Model.Merges {
		if _, known := t.Model.Vocabulary[merge[0]+merge[1]]; !known {
			return nil, fmt.Errorf("tokenizer.json: the merge %q gives no token of the vocab", merge)
		}
		t.ranks[merge] = rank
	}
	t.pieces = lo.Invert(t.Model.Vocabulary)
	for piece := range t.Model.Vocabulary {
		t.longest = max(t.longest, len(piece))
	}
	for _, added := range t.Added {
		t.longest = max(t.longest, len(added.Content))
		if t.pieces[added.ID] = added.Content; added.Special {
			delete(t.pieces, added.ID)
		}
	}
	return t, nil
}

func (t *tokenizer) validate() error {
	refuse := func(setting string, value any) error { return unsupported("tokenizer.json", setting, value) }
	switch m := t.Model; {
	case m.Type != "BPE":
		return refuse("the model's type", cmp.Or(m.Type, "missing"))
	case m.Dropout != 0:
		return refuse("dropout", m.Dropout)
	case m.Prefix != "":
		return refuse("continuing_subword_prefix", m.Prefix)
	case m.Suffix != "":
		return refuse("end_of_word_suffix", m.Suffix)
	case t.Truncation != nil || t.Padding != nil:
		return refuse("truncation or padding", "set")
	case t.Decoder == nil:
		return refuse("decoder", "missing")
	}
	for _, pipeline := range []struct {
		name  string
		stage *stage
		types []string
	}{
		{"pre_tokenizer", t.PreTokenizer, []string{"Metaspace"}},
		{"normalizer", t.Normalizer, []string{"Prepend", "Replace"}},
		{"post_processor", t.Processor, []string{"TemplateProcessing"}},
		{"decoder", t.Decoder, []string{"Replace", "ByteFallback", "Fuse", "Strip"}},
	} {
		var others []string
		for _, s := range pipeline.stage.steps() {
			switch {
			case !slices.Contains(pipeline.types, s.Type):
				others = append(others, s.Type)
			case s.Type == "Replace" && s.Pattern.String == "":
				others = append(others, "Replace with a Regex")
			case s.Type == "Metaspace" && (s.Split == nil || *s.Split):
				others = append(others, "Metaspace with split")
			case s.Type == "Metaspace" && s.AddPrefix != nil && !*s.AddPrefix:
				others = append(others, "Metaspace without add_prefix_space")
			}
		}
		if len(others) > 0 {
			return refuse(pipeline.name, strings.Join(others, " and "))
		}
	}
	return nil
}
