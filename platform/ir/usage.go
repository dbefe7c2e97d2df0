package ir

// Usage sums up what a graph does with one buffer.
type Usage struct {
	// First and Last index the nodes that use the buffer, and are -1 if none does.
	First, Last int
	// Touched is the smallest extent that holds every byte that nodes read or write. Written is the same for the bytes
	// that they write, and Returned for the bytes of the outputs.
	Touched, Written, Returned Extent
}

// Usage returns the usage of each buffer, indexed by [BufferID].
func (g *Graph) Usage() []Usage {
	usage := make([]Usage, len(g.Buffers))
	for i := range usage {
		usage[i] = Usage{First: -1, Last: -1}
	}
	for n := range g.Nodes {
		for _, arg := range g.Nodes[n].Tensors() {
			u := &usage[arg.Ref.Buffer]
			if u.First < 0 {
				u.First = n
			}
			u.Last = n
			u.Touched = u.Touched.Hull(arg.Ref.Extent())
			if arg.Access.Writes() {
				u.Written = u.Written.Hull(arg.Ref.Extent())
			}
		}
	}
	for _, out := range g.Outputs {
		u := &usage[out.Buffer]
		u.Returned = u.Returned.Hull(out.Extent())
	}
	return usage
}
