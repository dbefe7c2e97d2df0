package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/samber/lo"
)

func (t *tokenizer) encode(text string) ([]int32, error) {
	if !utf8.ValidString(text) {
		return nil, errors.New("the prompt is not valid UTF-8")
	}
	ids := []int32{}
	for first := true; text != ""; first = false {
		at, added := t.nextAdded(text)
		plain, err := t.split(t.prepare(text[:at], first))
		if err != nil {
			return nil, err
		}
		ids, text = append(ids, plain...), text[at:]
		if added != nil {
			if added.Normalized || added.LStrip || added.RStrip || added.SingleWord {
				return nil, unsupported("tokenizer.json", "the added token "+added.Content, "normalized, stripping or single_word")
			}
			ids, text = append(ids, added.ID), text[len(added.Content):]
		}
	}
	for _, s := range t.Processor.steps() {
		var framed []int32
		for _, part := range s.Single {
			if part.SpecialToken == nil {
				framed = append(framed, ids...)
			} else if special, defined := s.Specials[part.SpecialToken.ID]; defined {
				framed = append(framed, special.IDs...)
			} else {
				return nil, fmt.Errorf("tokenizer.json: the post_processor does not define %s", part.SpecialToken.ID)
			}
		}
		ids = framed
	}
	return ids, nil
}

// nextAdded finds the earliest added token, and the longest there.
func (t *tokenizer) nextAdded(text string) (at int, found *addedToken) {
	at = len(text)
	for i := range t.Added {
		added := &t.Added[i]
		if j := strings.Index(text, added.Content); j >= 0 && added.Content != "" && (j < at || j == at && len(added.Content) > len(found.Content)) {
			at, found = j, added
		}
	}
	return at, found
}

// prepare normalises the text between added tokens.
func (t *tokenizer) prepare(text string, first bool) string {
	for _, s := range slices.Concat(t.Normalizer.steps(), t.PreTokenizer.steps()) {
		switch {
		case text == "":
		case s.Type == "Prepend":
			text = s.Prepend + text
		case s.Type == "Replace":
			text = strings.ReplaceAll(text, s.Pattern.String, s.Content)
		default: // Metaspace
			text = strings.ReplaceAll(text, " ", s.Replacement)
			if s.Scheme != "never" && (first || s.Scheme != "first") && !strings.HasPrefix(text, s.Replacement) {
				text = s.Replacement + text
			}
		}
	}
	return text
}

// split is byte-pair encoding: it keeps joining the neighbours of the best rank.
func (t *tokenizer) split(text string) ([]int32, error) {
	if id, whole := t.Model.Vocabulary[text]; whole && t.Model.IgnoreMerges {
		return []int32{id}, nil
	}
	pieces, err := t.symbols(text)
	if err != nil || len(pieces) == 0 {
		return nil, err
	}
	rank := func(i int) int {
		if i+1 < len(pieces) {
			return lo.ValueOr(t.ranks, pair{pieces[i], pieces[i+1]}, math.MaxInt)
		}
		return math.MaxInt
	}
	ranks := lo.Times(len(pieces), rank)
	for best := slices.Min(ranks); best < math.MaxInt; best = slices.Min(ranks) {
		i := slices.Index(ranks, best)
		pieces, ranks = slices.Replace(pieces, i, i+2, pieces[i]+pieces[i+1]), slices.Delete(ranks, i, i+1)
		ranks[i], ranks[max(i-1, 0)] = rank(i), rank(max(i-1, 0))
	}
	return lo.Map(pieces, func(piece string, _ int) int32 { return t.Model.Vocabulary[piece] }), nil
}

// symbols spells text in the smallest tokens.
func (t *tokenizer) symbols(text string) (pieces []string, _ error) {
	known := func(piece string) bool { return lo.HasKey(t.Model.Vocabulary, piece) }
	for _, r := range text {
		bytes := lo.Map([]byte(string(r)), func(b byte, _ int) string { return fmt.Sprintf("<0x%02X>", b) })
		switch {
		case known(string(r)):
			pieces = append(pieces, string(r))
		case t.Model.ByteFallback && lo.EveryBy(bytes, known):
			pieces = append(pieces, bytes...)
		case !known(t.Model.Unknown):
			return nil, fmt.Errorf("the tokenizer has no token for %q", r)
		case !t.Model.FuseUnknown || lo.LastOrEmpty(pieces) != t.Model.Unknown:
			pieces = append(pieces, t.Model.Unknown)
		}
	}
	return pieces, nil
}

// decode leaves the special tokens out.
func (t *tokenizer) decode(ids []int32) string {
	pieces := lo.FilterMap(ids, func(id int32, _ int) (string, bool) { return t.pieces[id], lo.HasKey(t.pieces, id) })
	for _, s := range t.Decoder.steps() {
		switch s.Type {
		case "Fuse":
			pieces = []string{strings.Join(pieces, "")}
		case "ByteFallback":
			pieces = joinBytes(pieces)
		default:
			pieces = lo.Map(pieces, func(piece string, _ int) string { return s.rewrite(piece) })
		}
	}
	return strings.Join(pieces, "")
}

// rewrite applies a Replace or a Strip.
func (s *stage) rewrite(piece string) string {
	if s.Type == "Replace" {
		return strings.ReplaceAll(piece, s.Pattern.String, s.Content)
	}
	for range min(s.Start, len(piece)) {
		piece = strings.TrimPrefix(piece, s.Content)
	}
	for range min(s.Stop, len(piece)) {
		piece = strings.TrimSuffix(piece, s.Content)
	}
	return piece
}

// joinBytes turns each run of byte tokens into text.
func joinBytes(pieces []string) (joined []string) {
	var run []byte
	flush := func() {
		if !utf8.Valid(run) {
			run = []byte(strings.Repeat("\ufffd", len(run)))
		}
		joined, run = append(joined, string(run)), nil
	}
	for _, piece := range pieces {
		var b byte
		if _, err := fmt.Sscanf(piece, "<0x%02X>", &b); err == nil && len(piece) == len("<0x00>") {
			run = append(run, b)
		} else {
			flush()
			joined = append(joined, piece)
		}
	}
	flush()
	return joined
}
