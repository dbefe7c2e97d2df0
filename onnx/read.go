package onnx

import (
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// This file reads ONNX's messages as they are. The numbers in its switches are those of their fields in onnx.proto.

type modelProto struct {
	opsets    map[string]int // by domain
	graph     *graphProto
	functions []*functionProto
}

type graphProto struct {
	nodes           []*nodeProto
	initializers    []*tensorProto
	inputs, outputs []valueProto
}

type nodeProto struct {
	name, operator, domain, overload string
	inputs, outputs                  []string
	attributes                       []*attributeProto
}

type functionProto struct {
	name, domain, overload string
	inputs, outputs        []string
	nodes                  []*nodeProto
	defaults               []*attributeProto
	opsets                 map[string]int
}

// A valueProto is an input or an output.
type valueProto struct {
	Port
	// lacking names what it has that Reprise does not.
	lacking string
}

type attributeKind int64

const (
	floatKind attributeKind = iota + 1
	intKind
	textKind
	tensorKind
	graphKind
	floatsKind
	intsKind
	textsKind
)

// An attributeProto keeps a lone value as a list of one.
type attributeProto struct {
	name string
	// reference names the attribute of the enclosing function that this one stands for.
	reference string
	kind      attributeKind
	floats    []float64
	ints      []int
	texts     []string
	tensor    *tensorProto
	graph     *graphProto
}

func (d *decoder) model(message []byte) *modelProto {
	m := &modelProto{opsets: map[string]int{}}
	for f := range d.fields(message) {
		switch f.number {
		case 7:
			m.graph = d.graph(d.message(f))
		case 8:
			d.opset(d.message(f), m.opsets)
		case 25:
			m.functions = append(m.functions, d.function(d.message(f)))
		}
	}
	return m
}

// domainName gives ONNX's own domain one name, of the two that it has.
func domainName(name string) string {
	if name == "ai.onnx" {
		return ""
	}
	return name
}

func (d *decoder) opset(message []byte, into map[string]int) {
	domain, version := "", 0
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			domain = domainName(d.text(f))
		case 2:
			version = int(d.integer(f))
		}
	}
	into[domain] = version
}

func (d *decoder) graph(message []byte) *graphProto {
	d.depth++
	defer func() { d.depth-- }()
	if d.depth > maxNesting {
		d.fail(fmt.Errorf("its graphs are nested over %d deep, which is the limit", maxNesting))
	}
	g := &graphProto{}
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			g.nodes = append(g.nodes, d.node(d.message(f)))
		case 5:
			g.initializers = append(g.initializers, d.tensor(d.message(f)))
		case 11:
			g.inputs = append(g.inputs, d.value(d.message(f)))
		case 12:
			g.outputs = append(g.outputs, d.value(d.message(f)))
		case 15:
			g.initializers = append(g.initializers, d.sparseTensor(d.message(f)))
		}
	}
	return g
}

// sparseTensor reads only the name, which is that of its values.
func (d *decoder) sparseTensor(message []byte) *tensorProto {
	t := &tensorProto{lacking: "sparse storage"}
	for f := range d.fields(message) {
		if f.number == 1 {
			t.name = d.tensor(d.message(f)).name
		}
	}
	return t
}

func (d *decoder) node(message []byte) *nodeProto {
	n := &nodeProto{}
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			n.inputs = append(n.inputs, d.text(f))
		case 2:
			n.outputs = append(n.outputs, d.text(f))
		case 3:
			n.name = d.text(f)
		case 4:
			n.operator = d.text(f)
		case 5:
			n.attributes = append(n.attributes, d.attribute(d.message(f)))
		case 7:
			n.domain = domainName(d.text(f))
		case 8:
			n.overload = d.text(f)
		}
	}
	return n
}

func (d *decoder) attribute(message []byte) *attributeProto {
	a := &attributeProto{}
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			a.name = d.text(f)
		case 2, 7:
			for bits := range d.numbers(f, protowire.Fixed32Type) {
				a.floats = append(a.floats, float64(math.Float32frombits(uint32(bits))))
			}
		case 3, 8:
			a.ints = d.appendInts(a.ints, f)
		case 4, 9:
			a.texts = append(a.texts, d.text(f))
		case 5:
			a.tensor = d.tensor(d.message(f))
		case 6:
			a.graph = d.graph(d.message(f))
		case 20:
			a.kind = attributeKind(d.integer(f))
		case 21:
			a.reference = d.text(f)
		}
	}
	return a
}

func (d *decoder) function(message []byte) *functionProto {
	fn := &functionProto{opsets: map[string]int{}}
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			fn.name = d.text(f)
		case 4:
			fn.inputs = append(fn.inputs, d.text(f))
		case 5:
			fn.outputs = append(fn.outputs, d.text(f))
		case 7:
			fn.nodes = append(fn.nodes, d.node(d.message(f)))
		case 9:
			d.opset(d.message(f), fn.opsets)
		case 10:
			fn.domain = domainName(d.text(f))
		case 11:
			fn.defaults = append(fn.defaults, d.attribute(d.message(f)))
		case 13:
			fn.overload = d.text(f)
		}
	}
	return fn
}

func (d *decoder) value(message []byte) valueProto {
	v := valueProto{Port: Port{AnyShape: true}}
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			v.Name = d.text(f)
		case 2:
			d.valueType(d.message(f), &v)
		}
	}
	return v
}

func (d *decoder) valueType(message []byte, v *valueProto) {
	others := map[protowire.Number]string{4: "a sequence", 5: "a map", 8: "a sparse tensor", 9: "an optional value"}
	for f := range d.fields(message) {
		if f.number == 1 {
			d.tensorType(d.message(f), v)
		} else if others[f.number] != "" {
			v.lacking = others[f.number]
		}
	}
}

func (d *decoder) tensorType(message []byte, v *valueProto) {
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			v.DType, v.lacking = dtypeOf(d.integer(f))
		case 2:
			v.AnyShape = false
			for dim := range d.fields(d.message(f)) {
				if dim.number == 1 {
					v.Shape = append(v.Shape, d.dimension(d.message(dim)))
				}
			}
		}
	}
}

func (d *decoder) dimension(message []byte) Dim {
	dim := Dim{Length: Dynamic}
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			dim.Length = max(int(d.integer(f)), Dynamic)
		case 2:
			dim.Name = d.text(f)
		}
	}
	return dim
}
