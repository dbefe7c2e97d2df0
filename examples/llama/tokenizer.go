package main

import (
	"errors"
	"fmt"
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
		at, added := t.added.next(text)
		words, err := t.preTokenize(t.normalize(text[:at]), first)
		if err != nil {
			return nil, err
		}
		for _, word := range words {
			wordIDs, err := t.encodeWord(word)
			if err != nil {
				return nil, err
			}
			ids = append(ids, wordIDs...)
		}
		if added == nil {
			break
		}
		if added.Normalized || added.LStrip || added.RStrip || added.SingleWord {
			setting := "the added token " + added.Content
			return nil, unsupported("tokenizer.json", setting, "normalized, stripping or single_word")
		}
		ids = append(ids, added.ID)
		text = text[at+len(added.Content):]
	}
	return t.postProcess(ids)
}

// normalize rewrites the text between added tokens.
func (t *tokenizer) normalize(text string) string {
	for _, s := range t.Normalizer.steps() {
		switch {
		case text == "":
		case s.Type == "Prepend":
			text = s.Prepend + text
		default: // Replace
			text = strings.ReplaceAll(text, s.Pattern.String, s.Content)
		}
	}
	return text
}

// postProcess puts the template's special tokens around the ids.
func (t *tokenizer) postProcess(ids []int32) ([]int32, error) {
	for _, s := range t.Processor.steps() {
		if s.Type == "ByteLevel" {
			continue // it changes only the tokens' offsets in the text
		}
		var framed []int32
		for _, part := range s.Single {
			if part.SpecialToken == nil {
				framed = append(framed, ids...)
				continue
			}
			special, defined := s.Specials[part.SpecialToken.ID]
			if !defined {
				return nil, fmt.Errorf("tokenizer.json: the post_processor does not define %s", part.SpecialToken.ID)
			}
			framed = append(framed, special.IDs...)
		}
		ids = framed
	}
	return ids, nil
}

// decode leaves the special tokens out.
func (t *tokenizer) decode(ids []int32) string {
	pieces := lo.FilterMap(ids, func(id int32, _ int) (string, bool) { return t.pieces[id], lo.HasKey(t.pieces, id) })
	for _, s := range t.Decoder.steps() {
		switch s.Type {
		case "Fuse":
			pieces = []string{strings.Join(pieces, "")}
		case "ByteLevel":
			pieces = []string{fromByteLevel(pieces)}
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
		joined = append(joined, string(run))
		run = nil
	}
	for _, piece := range pieces {
		var b byte
		_, err := fmt.Sscanf(piece, "<0x%02X>", &b)
		if err == nil && len(piece) == len("<0x00>") {
			run = append(run, b)
		} else {
			flush()
			joined = append(joined, piece)
		}
	}
	flush()
	return joined
}
