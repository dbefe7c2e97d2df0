package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nlpodyssey/safetensors"
	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// byteLevelMerges give the ids from 256. Many cross a boundary that only one pre-tokenizer draws.
var byteLevelMerges = []string{
	"Ġ Ġ", "1 2", "12 3", "123 4", "Ġ 1", "' s", "' S", "č Ċ", "Ġ a", "a b", "! Ċ", "( a", "Ã ©", "ð Ł", "S a", "Â ²",
	"Â² Â²", "ĠĠ ĠĠ",
}

// The ids that follow those of the merges.
const (
	unmergedID = 274 + iota // "xyz", which no merge gives
	beginID
	endID
	toolID
	longToolID
)

// byteLevelTokenizer has each byte at its own value, then the merges, and then the ids above.
func byteLevelTokenizer() object {
	vocab := map[string]int{"xyz": unmergedID}
	standIn := 'Ā'
	for b := range rune(256) {
		if b <= ' ' || b >= 0x7f && b <= 0xa0 || b == 0xad {
			vocab[string(standIn)] = int(b)
			standIn++
		} else {
			vocab[string(b)] = int(b)
		}
	}
	for i, merge := range byteLevelMerges {
		vocab[strings.ReplaceAll(merge, " ", "")] = 256 + i
	}
	added := func(id int, content string, special bool) object {
		return object{
			"id": id, "content": content, "special": special,
			"normalized": false, "lstrip": false, "rstrip": false, "single_word": false,
		}
	}
	return object{
		"added_tokens": []object{
			added(beginID, "<|begin|>", true), added(endID, "<|end|>", true),
			added(toolID, "<tool>", false), added(longToolID, "<tool> é", false),
		},
		"decoder": byteLevelStage(true, true),
		"model":   object{"type": "BPE", "vocab": vocab, "merges": byteLevelMerges},
	}
}

func byteLevelStage(prefix, regex bool) object {
	return object{"type": "ByteLevel", "add_prefix_space": prefix, "trim_offsets": true, "use_regex": regex}
}

// smolLM2Tokenizer has the published pipeline and, like the published vocabulary, lacks a byte.
func smolLM2Tokenizer() object {
	file := byteLevelTokenizer()
	file["pre_tokenizer"] = object{"type": "Sequence", "pretokenizers": []object{
		{"type": "Digits", "individual_digits": true}, byteLevelStage(false, true),
	}}
	file["post_processor"] = byteLevelStage(true, true)
	vocab := file["model"].(object)["vocab"].(map[string]int)
	delete(vocab, "Ą")
	vocab["unused"] = 4
	return file
}

// llama3Tokenizer has the published pipeline, and writes its merges as pairs.
func llama3Tokenizer() object {
	const pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|` +
		` ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	file := byteLevelTokenizer()
	file["pre_tokenizer"] = object{"type": "Sequence", "pretokenizers": []object{
		{"type": "Split", "pattern": object{"Regex": pattern}, "behavior": "Isolated", "invert": false},
		byteLevelStage(false, false),
	}}
	template := []object{
		{"SpecialToken": object{"id": "<|begin|>", "type_id": 0}}, {"Sequence": object{"id": "A", "type_id": 0}},
	}
	begin := object{"id": "<|begin|>", "ids": []int{beginID}, "tokens": []string{"<|begin|>"}}
	specials := object{"<|begin|>": begin}
	file["post_processor"] = object{"type": "Sequence", "processors": []object{
		byteLevelStage(true, true),
		{"type": "TemplateProcessing", "single": template, "pair": template, "special_tokens": specials},
	}}
	model := file["model"].(object)
	model["ignore_merges"] = true
	model["merges"] = lo.Map(byteLevelMerges, func(merge string, _ int) []string { return strings.Fields(merge) })
	return file
}

func loadTokenizer(t *testing.T, file object) *tokenizer {
	t.Helper()
	f := newFixture(safetensors.F32, true)
	f.tokenizer = file
	loaded, err := readTokenizer(f.save(t))
	require.NoError(t, err)
	return loaded
}

// The ids are those of Hugging Face's tokenizers 0.23.3. Llama 3's also start with beginID.
func TestByteLevelEncoding(t *testing.T) {
	smolLM2 := loadTokenizer(t, smolLM2Tokenizer())
	llama3 := loadTokenizer(t, llama3Tokenizer())
	for _, c := range []struct {
		text            string
		smolLM2, llama3 []int32
	}{
		{"", []int32{}, []int32{}},
		{"12345 1", []int32{49, 50, 51, 52, 53, 32, 49}, []int32{258, 52, 53, 32, 49}},
		{"²²", []int32{271, 271}, []int32{272}},
		{"a's A'Sa", []int32{97, 261, 32, 65, 39, 270}, []int32{97, 261, 32, 65, 262, 97}},
		{"   a  ", []int32{256, 264, 256}, []int32{256, 264, 256}},
		{"a\r\n\r\n b", []int32{97, 263, 263, 32, 98}, []int32{97, 263, 263, 32, 98}},
		{"!\n(ab", []int32{33, 10, 40, 265}, []int32{266, 40, 265}},
		{"xyz xyz", []int32{120, 121, 122, 32, 120, 121, 122}, []int32{274, 32, 120, 121, 122}},
		{"é😀", []int32{268, 269, 152, 128}, []int32{268, 269, 152, 128}},
		{"日本", []int32{230, 151, 165, 230, 156, 172}, []int32{230, 151, 165, 230, 156, 172}},
		{"a\u00a0\u00a0b", []int32{97, 194, 160, 194, 160, 98}, []int32{97, 194, 160, 194, 160, 98}},
		{"a\u0004b", []int32{97, 98}, []int32{97, 4, 98}},
		{
			"a<|end|> a<|end",
			[]int32{97, 276, 264, 60, 124, 101, 110, 100},
			[]int32{97, 276, 264, 60, 124, 101, 110, 100},
		},
		{"<tool> é<tool> a", []int32{278, 277, 264}, []int32{278, 277, 264}},
	} {
		assert.Equal(t, c.smolLM2, lo.Must(smolLM2.encode(c.text)), "SmolLM2: %q", c.text)
		want := slices.Concat([]int32{beginID}, c.llama3)
		assert.Equal(t, want, lo.Must(llama3.encode(c.text)), "Llama 3: %q", c.text)
	}
}

// The texts are those of Hugging Face's tokenizers 0.23.3.
func TestByteLevelDecoding(t *testing.T) {
	llama3 := loadTokenizer(t, llama3Tokenizer())
	for want, ids := range map[string][]int32{
		" a\r\né":            {beginID, 264, 263, 268, endID},
		"😀":                  {269, 0x98, 0x80},
		"a\ufffd":            {'a', 269, 0x98},
		"\ufffda":            {269, 'a'},
		"\ufffd\ufffd":       {0x98, 0x80},
		"\ufffd\ufffd\ufffd": {0xed, 0xa0, 0x80},
		"\ufeffa":            {0xef, 0xbb, 0xbf, 'a'},
		"<tool><tool> é":     {toolID, longToolID, 999},
	} {
		assert.Equal(t, want, llama3.decode(ids))
	}
}

func TestLongPromptsEncodeQuickly(t *testing.T) {
	for name, file := range map[string]object{"Llama 2": testTokenizer(), "Llama 3": llama3Tokenizer()} {
		loaded := loadTokenizer(t, file)
		for _, unit := range []string{"ab", " ", "</s>", "<|end|>"} {
			elapsed := func(repeats int) time.Duration {
				start := time.Now()
				_, err := loaded.encode(strings.Repeat(unit, repeats))
				require.NoError(t, err)
				return time.Since(start)
			}
			// Quadratic time would be 100 times as long. The second allows for a busy machine.
			limit := 40*elapsed(10_000) + time.Second
			require.Less(t, elapsed(100_000), limit, "%s: %q", name, unit)
		}
	}
}

func TestPaddingAndTruncationAreIgnored(t *testing.T) {
	file := testTokenizer()
	file["truncation"] = object{"max_length": 2, "strategy": "LongestFirst", "stride": 0}
	file["padding"] = object{"strategy": object{"Fixed": 8}, "direction": "Right", "pad_id": 0}
	assert.Equal(t, []int32{1, 266, 259, 264}, lo.Must(loadTokenizer(t, file).encode("abc ab")))
}
