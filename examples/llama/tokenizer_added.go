package main

import (
	"slices"

	"github.com/samber/lo"
)

// An addedToken is matched in the prompt as it is written, before anything else looks at the text.
type addedToken struct {
	ID                                  int32
	Content                             string
	Special, Normalized, LStrip, RStrip bool
	SingleWord                          bool `json:"single_word"`
}

// An addedIndex finds added tokens in one pass over a text.
type addedIndex struct {
	byContent map[string]*addedToken
	// lengths has, for each first byte, the lengths of the tokens that start with it, longest first.
	lengths [256][]int
}

func indexAdded(tokens []addedToken) addedIndex {
	index := addedIndex{byContent: map[string]*addedToken{}}
	for i, token := range tokens {
		if token.Content == "" {
			continue
		}
		index.byContent[token.Content] = &tokens[i]
		first := token.Content[0]
		index.lengths[first] = append(index.lengths[first], len(token.Content))
	}
	for first, lengths := range index.lengths {
		slices.Sort(lengths)
		slices.Reverse(lengths)
		index.lengths[first] = lo.Uniq(lengths)
	}
	return index
}

// next finds the earliest added token, and the longest there. If there is none, it returns len(text) and nil.
func (index *addedIndex) next(text string) (int, *addedToken) {
	for at := range len(text) {
		for _, length := range index.lengths[text[at]] {
			end := min(at+length, len(text))
			token := index.byContent[text[at:end]]
			if token != nil {
				return at, token
			}
		}
	}
	return len(text), nil
}
