package cuda_test

import (
	"fmt"

	"github.com/reprise/reprise/backends/cuda"
	"github.com/reprise/reprise/platform"
)

func Example() {
	p, err := platform.New(cuda.New(cuda.Config{}), platform.Config{})
	if err != nil {
		panic(err)
	}
	// Nothing has been loaded yet. Device(0) would say what is wrong, if anything is.
	fmt.Println(p.Name())
	// Output: cuda
}
