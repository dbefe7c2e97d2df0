package record

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// Snapshot returns a finished recording as it is now, before any pass rewrites it.
func (r *Recording) Snapshot() *Recording {
	s := *r
	s.Buffers = slices.Clone(r.Buffers)
	s.Nodes = slices.Clone(r.Nodes)
	s.Outputs = slices.Clone(r.Outputs)
	for i := range s.Nodes {
		s.Nodes[i].Args = slices.Clone(s.Nodes[i].Args)
	}
	return &s
}

// Difference describes the first way in which a later recording, of a call that r serves,
// would do something else. It is "" if there is none. site is zero for an output.
func (r *Recording) Difference(now *Recording) (site kernel.Site, difference string) {
	for i := range min(len(r.Nodes), len(now.Nodes)) {
		if difference := r.nodeDifference(&r.Nodes[i], now, &now.Nodes[i]); difference != "" {
			return now.Nodes[i].Site, difference
		}
	}
	if n := len(r.Nodes); len(now.Nodes) > n {
		return now.Nodes[n].Site, fmt.Sprintf("it runs %s, which it did not", now.Nodes[n].Label())
	}
	if n := len(now.Nodes); len(r.Nodes) > n {
		return r.Nodes[n].Site, fmt.Sprintf("it no longer runs %s", r.Nodes[n].Label())
	}
	if len(now.Outputs) != len(r.Outputs) {
		return kernel.Site{}, fmt.Sprintf("it returns %d outputs, and returned %d", len(now.Outputs), len(r.Outputs))
	}
	for i := range r.Outputs {
		if difference := r.refDifference(r.Outputs[i], now, now.Outputs[i]); difference != "" {
			return kernel.Site{}, fmt.Sprintf("output %d %s", i, difference)
		}
	}
	return kernel.Site{}, ""
}

func (r *Recording) nodeDifference(was *ir.Node, now *Recording, is *ir.Node) string {
	switch {
	case was.Op != is.Op || was.Label() != is.Label():
		return fmt.Sprintf("it runs %s, and ran %s", is.Label(), was.Label())
	case !sameKernel(was.Kernel, is.Kernel) || len(was.Args) != len(is.Args):
		return fmt.Sprintf("%s has other code or parameters", is.Label())
	}
	for i := range was.Args {
		if difference := r.argDifference(was, now, is, i); difference != "" {
			return fmt.Sprintf("argument %s of %s %s", argName(is, i), is.Label(), difference)
		}
	}
	if was.Grid != is.Grid {
		return fmt.Sprintf("the grid of %s is %+v, and was %+v", is.Label(), is.Grid, was.Grid)
	}
	return ""
}

func (r *Recording) argDifference(was *ir.Node, now *Recording, is *ir.Node, i int) string {
	switch a, b := was.Args[i], is.Args[i]; {
	case a.Access != b.Access:
		return "is accessed in another way"
	case a.Access != 0:
		return r.refDifference(a.Ref, now, b.Ref)
	case a.Bits != b.Bits:
		return fmt.Sprintf("is %s, and was %s", is.Scalar(i), was.Scalar(i))
	}
	return ""
}

func argName(n *ir.Node, i int) string {
	if n.Kernel == nil {
		return strconv.Itoa(i)
	}
	return n.Kernel.Params[i].Name
}

// sameKernel compares kernels by what they are, since a step may describe its own anew each time. Either may be nil.
func sameKernel(a, b *kernel.Kernel) bool {
	if a == b || a == nil || b == nil {
		return a == b
	}
	sameParams := slices.EqualFunc(a.Params, b.Params, sameParam)
	sameLaunch := a.Asserts == b.Asserts && a.Cooperative == b.Cooperative && a.Cluster == b.Cluster
	return sameLaunch && sameParams && slices.EqualFunc(a.Code, b.Code, sameCode)
}

// sameParam leaves layouts to the comparison of the arguments.
func sameParam(a, b kernel.Param) bool {
	a.Layout = b.Layout
	return a == b
}

// sameCode compares file systems deeply, since some are maps, which == would panic on.
func sameCode(a, b kernel.Code) bool {
	sameText := a.Format == b.Format && a.Prelude == b.Prelude && bytes.Equal(a.Data, b.Data)
	sameSettings := slices.Equal(a.Options, b.Options) && maps.Equal(a.Defines, b.Defines)
	return sameText && sameSettings && reflect.DeepEqual(a.Headers, b.Headers)
}

func (r *Recording) refDifference(was ir.Ref, now *Recording, is ir.Ref) string {
	before, wasConst := r.constants[was.Buffer]
	after, isConst := now.constants[is.Buffer]
	kind := r.Buffers[was.Buffer].Kind
	sameKind := kind == now.Buffers[is.Buffer].Kind
	switch {
	case !was.Layout.Equal(is.Layout) || was.Offset != is.Offset:
		return fmt.Sprintf("is %v at byte %d, and was %v at byte %d", is.Layout, is.Offset, was.Layout, was.Offset)
	case wasConst && isConst && before.digest != after.digest:
		return "is a Const with other values"
	case wasConst && isConst:
		return ""
	case sameKind && kind == ir.Captured && r.origins[was.Buffer] != now.origins[is.Buffer]:
		return "is another closed-over tensor"
	case !sameKind || kind != ir.Captured && was.Buffer != is.Buffer:
		return "is another tensor"
	}
	return ""
}
