package backends_test

import (
	"context"
	"fmt"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends"
)

func Example() {
	p := lo.Must(backends.Config{Backend: "sim"}.Open())
	fmt.Println(p.Name(), p.DeviceCount(), p.Close(context.Background()))
	// Output: sim 2 <nil>
}
