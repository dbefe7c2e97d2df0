package conformancetest_test

import (
	"fmt"
	"testing"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/conformance"
	"github.com/reprise/reprise/conformance/conformancetest"
)

func Example() {
	// In a backend's own tests, this function is named TestConformance.
	test := func(t *testing.T) { conformancetest.Run(t, conformance.Config{Driver: cpu.New}) }
	fmt.Printf("%T\n", test)
	// Output: func(*testing.T)
}
