package conformance_test

import (
	"context"
	"fmt"
	"regexp"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/conformance"
)

func Example() {
	report := lo.Must(conformance.Run(context.Background(), conformance.Config{
		Driver: cpu.New,
		Run:    regexp.MustCompile("^clone/(outputs-outlive-replays|replay-is-one-launch)$"),
	}))
	for _, c := range report.Cases {
		fmt.Printf("%s %s %q\n", c.Name, c.Status, c.Reason)
	}
	// Output:
	// clone/outputs-outlive-replays pass ""
	// clone/replay-is-one-launch skip "the backend disclaims graphs"
}
