package main

import (
	"cmp"
	"container/heap"
	"fmt"

	"github.com/samber/lo"
)

type idPair struct{ left, right int32 }

// A merge joins two neighbouring tokens into the token id. Those of lower rank go first.
type merge struct{ rank, id int32 }

func (t *tokenizer) indexMerges() error {
	t.merges = make(map[idPair]merge, len(t.Model.Merges))
	for rank, p := range t.Model.Merges {
		left, hasLeft := t.Model.Vocabulary[p[0]]
		right, hasRight := t.Model.Vocabulary[p[1]]
		joined, hasJoined := t.Model.Vocabulary[p[0]+p[1]]
		if !hasJoined {
			return fmt.Errorf("tokenizer.json: the merge %q gives no token of the vocab", p)
		}
		if hasLeft && hasRight {
			t.merges[idPair{left, right}] = merge{int32(rank), joined}
		}
	}
	return nil
}

// encodeWord is byte-pair encoding: it spells a word in the smallest tokens, and then merges them.
func (t *tokenizer) encodeWord(word string) ([]int32, error) {
	id, whole := t.Model.Vocabulary[word]
	if whole && t.Model.IgnoreMerges {
		return []int32{id}, nil
	}
	ids, err := t.spell(word)
	if err != nil {
		return nil, err
	}
	return t.mergeAll(ids), nil
}

// spell returns a token for each character or, with byte_fallback, for each byte of one that has none.
func (t *tokenizer) spell(word string) ([]int32, error) {
	vocabulary := t.Model.Vocabulary
	known := func(piece string) bool { return lo.HasKey(vocabulary, piece) }
	var pieces []string
	for _, r := range word {
		character := string(r)
		if known(character) {
			pieces = append(pieces, character)
			continue
		}
		bytes := lo.Map([]byte(character), func(b byte, _ int) string { return fmt.Sprintf("<0x%02X>", b) })
		switch {
		case t.Model.ByteFallback && lo.EveryBy(bytes, known):
			pieces = append(pieces, bytes...)
		case t.Model.Unknown == "":
			// Hugging Face's tokenizers drops it. SmolLM2 relies on that, since its vocabulary lacks some bytes.
		case !known(t.Model.Unknown):
			return nil, fmt.Errorf("the tokenizer has no token for %q", r)
		case !t.Model.FuseUnknown || lo.LastOrEmpty(pieces) != t.Model.Unknown:
			pieces = append(pieces, t.Model.Unknown)
		}
	}
	return lo.Map(pieces, func(piece string, _ int) int32 { return vocabulary[piece] }), nil
}

// A symbol is a token in a doubly linked list, whose links are indexes.
type symbol struct {
	id             int32
	previous, next int
	// absorbed is set once the symbol has been merged into the one before it.
	absorbed bool
}

// mergeAll keeps making the merge of the lowest rank, leftmost first. It takes O(n log n) time.
func (t *tokenizer) mergeAll(ids []int32) []int32 {
	symbols := lo.Map(ids, func(id int32, i int) symbol { return symbol{id: id, previous: i - 1, next: i + 1} })
	mergeAt := func(at int) (merge, bool) {
		if at < 0 || symbols[at].absorbed || symbols[at].next == len(symbols) {
			return merge{}, false
		}
		m, found := t.merges[idPair{symbols[at].id, symbols[symbols[at].next].id}]
		return m, found
	}
	var queue candidates
	offer := func(at int) {
		m, found := mergeAt(at)
		if found {
			heap.Push(&queue, candidate{m, at})
		}
	}

	for at := range symbols {
		offer(at)
	}
	for len(queue) > 0 {
		best := heap.Pop(&queue).(candidate)
		current, found := mergeAt(best.at)
		if !found || current != best.merge {
			continue // an earlier merge took one of its two symbols
		}
		left := &symbols[best.at]
		right := &symbols[left.next]
		right.absorbed = true
		left.id = best.id
		left.next = right.next
		if left.next < len(symbols) {
			symbols[left.next].previous = best.at
		}
		offer(left.previous)
		offer(best.at)
	}
	return lo.FilterMap(symbols, func(s symbol, _ int) (int32, bool) { return s.id, !s.absorbed })
}

// A candidate is a merge of the symbol at an index with the next one.
type candidate struct {
	merge
	at int
}

// candidates implements heap.Interface.
type candidates []candidate

func (c *candidates) Len() int      { return len(*c) }
func (c *candidates) Swap(i, j int) { (*c)[i], (*c)[j] = (*c)[j], (*c)[i] }
func (c *candidates) Push(x any)    { *c = append(*c, x.(candidate)) }

func (c *candidates) Less(i, j int) bool {
	a, b := (*c)[i], (*c)[j]
	return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.at, b.at)) < 0
}

func (c *candidates) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}
