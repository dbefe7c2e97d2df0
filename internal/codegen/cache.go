package codegen

import (
	"encoding/binary"
	"sync"

	"github.com/reprise/reprise/platform/ir"
)

// maxCached bounds each generation of the cache.
const maxCached = 2048

// cache spares an eager operation the printing of its kernel, and its device the search for the module. What has not
// been used for two generations is dropped.
var cache struct {
	sync.Mutex
	recent, older map[string]*ir.Node
}

// CompileCached is [Program.Compile] for a program that calls no user's kernel. The launch is shared, and must not be
// changed. It does not refer to p, which may be reset.
func (p *Program) CompileCached() *ir.Node {
	key := p.appendKey(make([]byte, 0, 1024))
	cache.Lock()
	launch := cache.recent[string(key)]
	older := cache.older[string(key)]
	cache.Unlock()
	if launch != nil {
		return launch
	}

	launch = older
	if launch == nil {
		launch = new(p.clone().Compile())
	}
	cache.Lock()
	defer cache.Unlock()
	if cache.recent == nil || len(cache.recent) == maxCached {
		cache.older = cache.recent
		cache.recent = map[string]*ir.Node{}
	}
	cache.recent[string(key)] = launch
	return launch
}

// appendKey appends bytes that only an equal program has.
func (p *Program) appendKey(key []byte) []byte {
	put := func(numbers ...int) {
		for _, n := range numbers {
			key = binary.AppendVarint(key, int64(n))
		}
	}
	putText := func(text string) {
		put(len(text))
		key = append(key, text...)
	}
	putText(p.names[0])
	put(int(p.family), int(toBool(p.causal)), p.causalOffset, len(p.loops), len(p.tensors))
	for _, l := range p.loops {
		put(l.length, int(l.role))
	}
	for _, ref := range p.tensors {
		put(int(ref.Buffer), ref.Offset, int(ref.Layout.DType()), ref.Layout.Rank())
		for d := range ref.Layout.Rank() {
			put(ref.Layout.Dim(d), ref.Layout.Stride(d))
		}
	}
	for i := range p.nodes {
		n := &p.nodes[i]
		put(int(n.kind), int(n.dtype), int(n.bits), n.tensor, n.granule, len(n.args))
		for _, arg := range n.args {
			put(int(arg))
		}
		if n.at != nil {
			put(n.at.offset)
			put(n.at.strides[:len(p.loops)]...)
		}
		name := ""
		if n.function != nil {
			name = n.function.name
		}
		putText(name)
	}
	return key
}
