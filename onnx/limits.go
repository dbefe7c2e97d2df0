package onnx

import (
	"fmt"

	"github.com/reprise/reprise/platform"
)

// A model's file is not trusted. These bound what it can ask for, far above what real models do. docs/onnx.md has them.
const (
	// maxFileBytes is Protocol Buffers' own limit. Larger weights are in external data.
	maxFileBytes = 2 << 30
	// maxNodes counts the nodes of every graph, with each call of a function written out.
	maxNodes = 500_000
	// maxParts counts all that the file lists: nodes, attributes, tensors, names and dimensions.
	maxParts = 8_000_000
	// textBytesPerPart is how much of a long name or text counts as one more part, each time that it is written out.
	textBytesPerPart = 64
	// maxNesting bounds graphs within graphs, and functions that call functions.
	maxNesting = 32
	// What is computed from the weights at Open can have foldedBytes, plus foldedPerFileByte times the size of the
	// model's files. So can the weights themselves, since many may name the same bytes.
	foldedBytes, foldedPerFileByte = 1 << 30, 4
	// maxWeightBytes bounds one weight, which Open reads whole.
	maxWeightBytes = 16 << 30
	// maxElements bounds a value in a call. A broadcast takes no memory, so nothing else would stop endless work on it.
	maxElements = 1 << 34
	// maxHostBytes bounds what one call computes on the host, and maxHostInput the elements of an input that is needed
	// there.
	maxHostBytes, maxHostInput = 256 << 20, 1024
)

// The operator sets whose operators are known. An older model loads if its operators have not changed since.
const oldestOpset, newestOpset = 7, 28

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", platform.ErrInvalid, fmt.Sprintf(format, args...))
}

// quoted makes a name from the file safe to print.
func quoted(name string) string { return fmt.Sprintf("%.200q", name) }
