package main

import (
	"fmt"
	"strings"

	"github.com/dlclark/regexp2/v2"
	"github.com/samber/lo"
)

const (
	// gpt2Pattern is built into the ByteLevel pre-tokenizer.
	gpt2Pattern = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	// llama3Pattern is the only one that a Split may have. The files are written for the Oniguruma engine, and
	// regexp2 reads some of its syntax differently, so another pattern could give wrong ids with no error.
	llama3Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|` +
		` ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

// The standard regexp package has no look-ahead, which (?!\S) is.
var (
	gpt2Word   = regexp2.MustCompile(gpt2Pattern)
	llama3Word = regexp2.MustCompile(llama3Pattern)
	oneDigit   = regexp2.MustCompile(`\p{N}`)
	digitRun   = regexp2.MustCompile(`\p{N}+`)
)

// preTokenize cuts text into words, which no token crosses. first is whether the text starts the prompt.
func (t *tokenizer) preTokenize(text string, first bool) ([]string, error) {
	words := lo.Compact([]string{text})
	for _, s := range t.PreTokenizer.steps() {
		var next []string
		for i, word := range words {
			parts, err := s.cut(word, first && i == 0)
			if err != nil {
				return nil, fmt.Errorf("the %s pre_tokenizer: %w", s.Type, err)
			}
			next = append(next, parts...)
		}
		words = next
	}
	return words, nil
}

// cut applies one pre-tokenizer to one word.
func (s *stage) cut(word string, first bool) ([]string, error) {
	switch s.Type {
	case "Digits":
		return isolate(lo.Ternary(s.IndividualDigits, oneDigit, digitRun), word)
	case "Split":
		return isolate(llama3Word, word)
	case "ByteLevel":
		return s.cutByteLevel(word)
	default: // Metaspace
		word = strings.ReplaceAll(word, " ", s.Replacement)
		if s.Scheme != "never" && (first || s.Scheme != "first") && !strings.HasPrefix(word, s.Replacement) {
			word = s.Replacement + word
		}
		return []string{word}, nil
	}
}

func (s *stage) cutByteLevel(word string) ([]string, error) {
	if lo.FromPtrOr(s.AddPrefix, true) && !strings.HasPrefix(word, " ") {
		word = " " + word
	}
	if !lo.FromPtrOr(s.UseRegex, true) {
		return []string{toByteLevel(word)}, nil
	}
	parts, err := isolate(gpt2Word, word)
	return lo.Map(parts, func(part string, _ int) string { return toByteLevel(part) }), err
}

// isolate cuts text before and after each match.
func isolate(pattern *regexp2.Regexp, text string) ([]string, error) {
	matches, err := pattern.FindAllStringIndex(text, -1)
	if err != nil {
		return nil, err
	}
	var parts []string
	done := 0
	for _, match := range matches {
		parts = append(parts, text[done:match[0]], text[match[0]:match[1]])
		done = match[1]
	}
	parts = append(parts, text[done:])
	return lo.Compact(parts), nil
}
