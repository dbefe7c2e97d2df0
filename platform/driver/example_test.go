package driver_test

import (
	"errors"
	"fmt"

	"github.com/reprise/reprise/platform/driver"
)

// A driver keeps its vendor's code, and classifies it for the layers above.
func Example() {
	var err error = &driver.Error{Call: "npuAlloc", Code: 12, Text: "no memory", Kind: driver.ErrOutOfMemory}
	fmt.Println(err, errors.Is(err, driver.ErrOutOfMemory))
	// Output: npuAlloc: no memory (code 12) true
}
