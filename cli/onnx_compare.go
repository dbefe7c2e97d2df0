package cli

import (
	"errors"
	"fmt"
	"math"

	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/platform/kernel"
)

// A tolerance accepts a float that is within absolute + relative·|expected| of the expected one.
type tolerance struct{ relative, absolute float64 }

// epsilons has the gap between 1 and the next number of each 16-bit type. No tolerance for the type is smaller.
var epsilons = map[kernel.DType]float64{kernel.Float16: 0x1p-10, kernel.BFloat16: 0x1p-7}

// compare returns the largest absolute error, or says how got is not what was expected.
func (t tolerance) compare(got, want onnx.Array) (largestError float64, err error) {
	dtype := want.Layout().DType()
	if got.Layout().DType() != dtype || !got.Layout().SameShape(want.Layout()) {
		return 0, fmt.Errorf("it is %v, and should be %v", got.Layout(), want.Layout())
	}
	if !dtype.IsFloat() {
		return 0, arrayTypes[dtype].compareExactly(got, want)
	}
	relative := max(t.relative, epsilons[dtype])
	absolute := max(t.absolute, epsilons[dtype])
	gotValues := got.Float64s()
	for i, expected := range want.Float64s() {
		actual := gotValues[i]
		if actual == expected || math.IsNaN(actual) && math.IsNaN(expected) {
			continue
		}
		difference := math.Abs(actual - expected)
		isClose := !math.IsInf(difference, 0) && difference <= absolute+relative*math.Abs(expected)
		if !isClose {
			return 0, fmt.Errorf("element %d is %.9g, and should be %.9g", i, actual, expected)
		}
		largestError = max(largestError, difference)
	}
	return largestError, nil
}

func compareExactly[T kernel.Element](got, want onnx.Array) error {
	gotValues, gotErr := onnx.Elements[T](got)
	wantValues, wantErr := onnx.Elements[T](want)
	if gotErr != nil || wantErr != nil {
		return errors.Join(gotErr, wantErr)
	}
	for i, expected := range wantValues {
		if gotValues[i] != expected {
			return fmt.Errorf("element %d is %v, and should be %v", i, gotValues[i], expected)
		}
	}
	return nil
}
