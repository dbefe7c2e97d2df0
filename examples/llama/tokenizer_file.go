package main

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/samber/lo"
)

// A tokenizer is a tokenizer.json with byte-pair encoding: of the SentencePiece kind, as Llama 2 has, or
// byte-level, as SmolLM2 and Llama 3 have. Its padding and truncation are left over from training, and
// transformers too ignores them unless it is asked.
type tokenizer struct {
	Added        []addedToken `json:"added_tokens"`
	Normalizer   *stage       `json:"normalizer"`
	PreTokenizer *stage       `json:"pre_tokenizer"`
	Processor    *stage       `json:"post_processor"`
	Decoder      *stage       `json:"decoder"`
	Model        struct {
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

	merges map[idPair]merge
	added  addedIndex
	pieces map[int32]string // by id, less the special tokens
	// longest is the most bytes that one token spells.
	longest int
}

// A stage is a step of any of the four pipelines, with the fields of every type.
type stage struct {
	Type                              string
	Normalizers, Decoders, Processors []*stage
	PreTokenizers                     []*stage
	Pattern                           struct{ String, Regex string }
	Content, Prepend, Replacement     string
	Start, Stop                       int
	AddPrefix                         *bool `json:"add_prefix_space"`
	UseRegex                          *bool `json:"use_regex"`
	IndividualDigits                  bool  `json:"individual_digits"`
	Behavior                          string
	Invert                            bool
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
	children := slices.Concat(s.Normalizers, s.PreTokenizers, s.Processors, s.Decoders)
	return lo.FlatMap(children, func(s *stage, _ int) []*stage { return s.steps() })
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
	if err := json.Unmarshal(data, &joined); err == nil {
		p[0], p[1], _ = strings.Cut(joined, " ")
		return nil
	}
	return json.Unmarshal(data, (*[2]string)(p))
}

func readTokenizer(dir string) (*tokenizer, error) {
	t := &tokenizer{}
	if err := readJSON(dir, "tokenizer.json", t); err != nil {
		return nil, err
	}
	if err := t.validate(); err != nil {
		return nil, err
	}
	err := t.indexMerges()
	if err != nil {
		return nil, err
	}
	t.added = indexAdded(t.Added)
	t.pieces = lo.Invert(t.Model.Vocabulary)
	byteLevel := lo.SomeBy(t.PreTokenizer.steps(), func(s *stage) bool { return s.Type == "ByteLevel" })
	for piece := range t.Model.Vocabulary {
		t.longest = max(t.longest, lo.Ternary(byteLevel, utf8.RuneCountInString(piece), len(piece)))
	}
	for _, added := range t.Added {
		t.longest = max(t.longest, len(added.Content))
		t.pieces[added.ID] = added.Content
		if added.Special {
			delete(t.pieces, added.ID)
		}
	}
	return t, nil
}

func (t *tokenizer) validate() error {
	refuse := func(setting string, value any) error { return unsupported("tokenizer.json", setting, value) }
	m := t.Model
	switch {
	case m.Type != "BPE":
		return refuse("the model's type", cmp.Or(m.Type, "missing"))
	case m.Dropout != 0:
		return refuse("dropout", m.Dropout)
	case m.Prefix != "":
		return refuse("continuing_subword_prefix", m.Prefix)
	case m.Suffix != "":
		return refuse("end_of_word_suffix", m.Suffix)
	case t.Decoder == nil:
		return refuse("decoder", "missing")
	}
	for _, pipeline := range []struct {
		name  string
		stage *stage
		types []string
	}{
		{"pre_tokenizer", t.PreTokenizer, []string{"Metaspace", "Digits", "Split", "ByteLevel"}},
		{"normalizer", t.Normalizer, []string{"Prepend", "Replace"}},
		{"post_processor", t.Processor, []string{"TemplateProcessing", "ByteLevel"}},
		{"decoder", t.Decoder, []string{"Replace", "ByteFallback", "Fuse", "Strip", "ByteLevel"}},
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
			case s.Type == "Split" && s.Pattern.Regex != llama3Pattern:
				others = append(others, "Split with a pattern other than Llama 3's")
			case s.Type == "Split" && (s.Behavior != "Isolated" || s.Invert):
				others = append(others, "Split that is inverted or not Isolated")
			}
		}
		if len(others) > 0 {
			return refuse(pipeline.name, strings.Join(others, " and "))
		}
	}
	return nil
}
