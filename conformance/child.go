package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// childVariable carries a request to a child process.
const childVariable = "REPRISE_CONFORMANCE_CHILD"

type request struct {
	Backend, Case string
	Device        int
	// Reply is the file for the result, which no other output can get mixed into.
	Reply string
}

// aborted is the result of a case whose fault ended the process, where the backend says
// that one may.
var aborted = Result{Status: Pass, Reason: "the fault ended the process, as the backend declares that it may"}

// abortedBy reports whether a process died of SIGABRT, directly or by way of Go's handler.
func abortedBy(exit error, output []byte) bool {
	return strings.Contains(exit.Error(), "signal: aborted") || bytes.Contains(output, []byte("SIGABRT: abort"))
}

// expectFault is called just before a case makes the device fault.
func (t *caseEnv) expectFault() {
	if t.caps.FaultsAbort && t.cfg.reply != nil {
		t.noError(t.cfg.reply(aborted))
	}
}

func isChild() bool { return os.Getenv(childVariable) != "" }

func (cfg Config) runInChild(ctx context.Context, backend string, c testCase, device int) Result {
	result, err := cfg.askChild(ctx, request{Backend: backend, Case: c.name, Device: device})
	if err != nil {
		return Result{Status: Fail, Reason: err.Error()}
	}
	return result
}

func (cfg Config) askChild(ctx context.Context, req request) (result Result, err error) {
	self, err := os.Executable()
	if err != nil {
		return result, err
	}
	dir, err := os.MkdirTemp("", "reprise-conformance-")
	if err != nil {
		return result, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	req.Reply = filepath.Join(dir, "result.json")
	encoded, err := json.Marshal(req)
	if err != nil {
		return result, err
	}

	args := cfg.ChildArgs
	if args == nil {
		args = os.Args[1:]
	}
	ctx, cancel := context.WithTimeout(ctx, cfg.Timeout+2*gracePeriod)
	defer cancel()
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Env = append(childEnvironment(), childVariable+"="+string(encoded))
	cmd.WaitDelay = time.Second
	output, exit := cmd.CombinedOutput()

	last := output[max(len(output)-2000, 0):]
	reply, err := os.ReadFile(req.Reply)
	if err == nil {
		err = json.Unmarshal(reply, &result)
	}
	if err != nil || !slices.Contains([]Status{Pass, Fail, Skip}, result.Status) {
		return result, errors.Join(fmt.Errorf("the child process gave no result; its last output: %q", last), exit)
	}
	if exit != nil && result.Status != Fail && (result != aborted || !abortedBy(exit, output)) {
		return result, fmt.Errorf("the child process did not end cleanly: %w; its last output: %q", exit, last)
	}
	return result, nil
}

// serveParent runs the one case that a child process was started for.
func (cfg Config) serveParent(ctx context.Context, backend string) error {
	var req request
	if err := json.Unmarshal([]byte(os.Getenv(childVariable)), &req); err != nil {
		return fmt.Errorf("%s is for the suite's own use, and must not be set: %w", childVariable, err)
	}
	all := allCases()
	i := slices.IndexFunc(all, func(c testCase) bool { return c.name == req.Case })
	if i < 0 || req.Backend != backend {
		return nil // the program may go on to run the backend that was meant
	}
	cfg.reply = func(result Result) error {
		encoded, err := json.Marshal(result)
		if err != nil {
			return err
		}
		return os.WriteFile(req.Reply, encoded, 0o600)
	}
	return cfg.reply(cfg.runHere(ctx, all[i], req.Device))
}
