package cli_test

import (
	"context"
	"fmt"

	"github.com/reprise/reprise/cli"
)

func Example() {
	code := cli.Main(context.Background(), cli.Config{Args: []string{"conformance", "--list", "--run", "one-launch"}})
	fmt.Println("exit", code)
	// Output:
	// clone/replay-is-one-launch
	// exit 0
}
