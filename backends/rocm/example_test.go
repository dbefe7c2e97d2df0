package rocm_test

import (
	"fmt"

	"github.com/reprise/reprise/backends/rocm"
	"github.com/reprise/reprise/platform"
)

func Example() {
	p, err := platform.New(rocm.New(rocm.Config{}), platform.Config{})
	if err != nil {
		panic(err)
	}
	// Nothing has been loaded yet. Device(0) would say what is wrong, if anything is.
	fmt.Println(p.Name())
	// Output: rocm
}
