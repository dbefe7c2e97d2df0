package conformance

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/pass"
)

// An opTable is a case that holds some calls of package ops to their references.
type opTable struct {
	name string
	rows func() []opRow
	// driverAlone says that the rows need no compiler on a GPU that loads PTX.
	driverAlone bool
	// hide, if set, takes capabilities away from the device.
	hide func(*driver.Capabilities)
}

func (table opTable) testCase() testCase {
	requires := []requirement{opsKernels}
	if !table.driverAlone {
		requires = append(requires, generatedKernels)
	}
	run := func(t *caseEnv) { t.checkRows(table.rows()) }
	return define("ops/"+table.name, run, requires...).hiding(table.hide)
}

// numberedTables deals a long list out to the tables name, name-2 and so on, so that none has too much to compile.
func numberedTables[Entry any](name string, entries []Entry, each int, rows func(e Entry, i int) []opRow) []opTable {
	return lo.Map(lo.Chunk(entries, each), func(chunk []Entry, i int) opTable {
		table := opTable{name: name, rows: func() []opRow { return lo.FlatMap(chunk, rows) }}
		if i > 0 {
			table.name = fmt.Sprint(name, "-", i+1)
		}
		return table
	})
}

// inTurn returns the i-th choice, and starts again after the last. It spreads types and placements over a table.
func inTurn[T any](i int, choices ...T) T { return choices[i%len(choices)] }

// An opRow is one call of an operation.
type opRow struct {
	// op is the name of the function in package ops.
	op       string
	operands []operand
	run      func(s *scope, in []*tensor) []*tensor
	// want computes the reference.
	want func() []outcome
	// dtypes lists the types that it needs, beyond those of its operands.
	dtypes []platform.DType
}

// newRow returns a row that has one result.
func newRow(op string, run func(s *scope, in []*tensor) *tensor, want func() outcome, operands ...operand) opRow {
	return opRow{
		op:       op,
		operands: operands,
		run:      func(s *scope, in []*tensor) []*tensor { return []*tensor{run(s, in)} },
		want:     func() []outcome { return []outcome{want()} },
	}
}

func (row opRow) needing(dtypes ...platform.DType) opRow {
	row.dtypes = dtypes
	return row
}

// A placedRow is a row whose operands are on the device.
type placedRow struct {
	opRow
	label string
	in    []*tensor
	// storage has the memory around each operand.
	storage []*tensor
}

func (row placedRow) step(s *scope, _ []*tensor) ([]*tensor, error) { return row.run(s, row.in), nil }

// placeRows uploads the operands of the rows whose types the backend supports.
func (t *caseEnv) placeRows(rows []opRow) []placedRow {
	// As a float this is NaN, so a kernel that reads past an operand spoils its result.
	const filler = 0xff
	return lo.FilterMap(rows, func(row opRow, i int) (placedRow, bool) {
		if !t.supportsRow(row) {
			return placedRow{}, false
		}
		ready := placedRow{opRow: row, in: make([]*tensor, len(row.operands))}
		for j, x := range row.operands {
			if x.elements != nil {
				p := t.placeAmid(filler, x)
				ready.in[j] = p.tensor
				ready.storage = append(ready.storage, p.whole)
			}
		}
		ready.label = fmt.Sprintf("row %d, %s of %v", i, row.op, ready.in)
		return ready, true
	})
}

func (t *caseEnv) supportsRow(row opRow) bool {
	return lo.EveryBy(row.dtypes, t.supports) && lo.EveryBy(row.operands, func(x operand) bool {
		return x.elements == nil || t.supports(x.elements.Layout.DType())
	})
}

func (t *caseEnv) checkRows(rows []opRow) { t.checkPlacedRows(t.placeRows(rows)) }

// checkPlacedRows runs each row eagerly, and expects its reference. It then expects the same bits from a replay.
func (t *caseEnv) checkPlacedRows(ready []placedRow) {
	g := t.captureRows(ready)
	guards := t.newGuardArea()
	eager := lo.Map(ready, func(row placedRow, _ int) [][]byte { return t.checkEagerly(row, guards) })
	if g == nil {
		return
	}
	replayed := t.own(g.Replay(t.ctx, t.stream, nil, nil))
	for i, row := range ready {
		for j, want := range eager[i] {
			got := t.fetch(replayed[0]).Data
			t.expect(bytes.Equal(got, want), "%s: result %d of a replay differs from the eager one", row.label, j)
			replayed = replayed[1:]
		}
	}
}

// captureRows returns one unfused graph of all the rows, or nil if the backend has no graphs. Its kernels are compiled
// as one module, where eager calls find them too. That is much quicker than a compilation for each.
func (t *caseEnv) captureRows(rows []placedRow) *platform.Graph {
	if !graphs.met(t) {
		return nil
	}
	return t.captureWith(without(pass.Fusion), func(s *scope, _ []*tensor) ([]*tensor, error) {
		return lo.FlatMap(rows, func(row placedRow, _ int) []*tensor { return row.run(s, row.in) }), nil
	})
}

// checkEagerly returns the bytes of each result.
func (t *caseEnv) checkEagerly(row placedRow, guards *guardArea) [][]byte {
	before := t.bytesOf(row.storage)
	results, err := guards.run(row.step)
	t.own(results, nil)
	t.noErrorIn(row, err)
	t.noErrorIn(row, guards.check())
	t.expect(slices.EqualFunc(t.bytesOf(row.storage), before, bytes.Equal), "%s changed an operand", row.label)
	t.expectOutcomes(row, results)
	return t.bytesOf(results)
}

func (t *caseEnv) expectOutcomes(row placedRow, results []*tensor) {
	for i, want := range row.want() {
		x := results[i]
		t.noErrorIn(row, want.check(t.fetch(x)))
		mayBeView := row.op == "Reshape"
		isNew := x.Layout().Contiguous() && !slices.ContainsFunc(row.storage, x.Overlaps)
		t.expect(isNew || mayBeView, "%s: %v is not a new, contiguous tensor", row.label, x)
	}
}

func (t *caseEnv) noErrorIn(row placedRow, err error) { t.expect(err == nil, "%s: %v", row.label, err) }

func (t *caseEnv) bytesOf(tensors []*tensor) [][]byte {
	return lo.Map(tensors, func(x *tensor, _ int) []byte { return t.fetch(x).Data })
}
