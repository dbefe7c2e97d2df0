package sim

import (
	"bytes"
	"slices"

	"github.com/reprise/reprise/backends/internal/host"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A kernel that starts early is ordered behind its parent only by its own call of await_inputs, and that call waits
// only for one kernel. Like other races, a start that nothing orders is found from what was asked for, so it shows
// under every seed. The body itself then runs in order.

func startsEarly(cmd driver.Command) bool {
	launch, ok := cmd.(*driver.Launch)
	return ok && launch.Early
}

// checkEarlyStart reports a race if cmd would start early, and nothing would make it wait for the given nodes.
func (c *capture) checkEarlyStart(cmd driver.Command, after []driver.Node) error {
	if !startsEarly(cmd) {
		return nil
	}
	race := func(why string) error {
		return c.device.violation("race: %s starts early, %s", host.Describe(cmd), why)
	}
	switch {
	case len(after) != 1:
		return race("but does not follow exactly one node")
	case !c.nodes[after[0]].isLaunch():
		return race("behind a node that is not a kernel")
	case !awaitsInputs(cmd.(*driver.Launch).Kernel):
		return race("but its code never calls await_inputs")
	}
	return nil
}

func (n node) isLaunch() bool {
	if len(n.tasks) == 0 { // a foreign function may enqueue nothing
		return false
	}
	_, ok := n.tasks[0].cmd.(*driver.Launch)
	return ok
}

// awaitsInputs reports whether a kernel opts in to early start, and each of its codes that does so has the wait. A Go
// body has no such call, so the text of the code is all that there is to go by.
func awaitsInputs(k *kernel.Kernel) bool {
	optsIn := func(code kernel.Code) bool { return code.EarlyStart }
	lacksWait := func(code kernel.Code) bool {
		isText := code.Format == kernel.Source || code.Format == kernel.PTX
		waits := bytes.Contains(code.Data, []byte("await_inputs")) ||
			bytes.Contains(code.Data, []byte("griddepcontrol.wait")) ||
			bytes.Contains(code.Data, []byte("cudaGridDependencySynchronize"))
		return code.EarlyStart && isText && !waits
	}
	return slices.ContainsFunc(k.Code, optsIn) && !slices.ContainsFunc(k.Code, lacksWait)
}
