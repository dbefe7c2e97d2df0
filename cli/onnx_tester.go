package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
)

type caseStatus string

const (
	casePassed  caseStatus = "pass"
	caseFailed  caseStatus = "fail"
	caseRefused caseStatus = "refused"
)

// An outcome is how one case went. A child process reports it to its parent as JSON.
type outcome struct {
	Status       caseStatus
	Reason       string
	LargestError float64
}

// A tester runs cases one after another, and keeps each from harming the next.
type tester struct {
	*app
	flags  onnxTestFlags
	driver driver.Driver
	// stream is nil after a failure, until the next case opens a new platform.
	stream *platform.Stream
	// lostGPU is set once a case has lost a GPU, which only a new process can use again.
	lostGPU bool
}

func (t *tester) run(ctx context.Context, c testCase) outcome {
	model, err := onnx.Load(filepath.Join(c.dir, modelFile))
	if err != nil {
		return outcomeOf(err)
	}
	if t.lostGPU {
		return t.runInChild(ctx, c)
	}
	largestError, err := t.checkModel(ctx, model, c.dir)
	if err != nil {
		t.discardPlatform(ctx)
		return outcomeOf(err)
	}
	return outcome{Status: casePassed, LargestError: largestError}
}

func outcomeOf(err error) outcome {
	if errors.Is(err, platform.ErrUnsupported) {
		return outcome{Status: caseRefused, Reason: err.Error()}
	}
	return outcome{Status: caseFailed, Reason: err.Error()}
}

// discardPlatform drops whatever a failed case has left on the device.
func (t *tester) discardPlatform(ctx context.Context) {
	if t.stream == nil {
		return
	}
	_ = t.stream.Sync(ctx) // a fault in work that is still queued shows only after a wait
	lost := errors.Is(t.stream.Device().Health(), platform.ErrDeviceLost)
	t.lostGPU = lost && t.driver.Name() != sim.Name && t.driver.Name() != cpu.Name
	_ = t.close(ctx) // it would repeat the case's own error
}

func (t *tester) close(ctx context.Context) error {
	if t.stream == nil {
		return nil
	}
	err := closePlatform(ctx, t.stream)
	t.stream = nil
	return err
}

// runInChild runs a case in a new process of this program.
func (t *tester) runInChild(ctx context.Context, c testCase) outcome {
	program, err := os.Executable()
	if err != nil {
		return outcomeOf(err)
	}
	child := exec.CommandContext(ctx, program, "onnx", "test", c.dir, "--child",
		"--backend", t.driver.Name(),
		"--precision", t.flags.precision.String(),
		"--rtol", fmt.Sprint(t.flags.tolerance.relative),
		"--atol", fmt.Sprint(t.flags.tolerance.absolute))
	var stderr bytes.Buffer
	child.Stderr = &stderr
	stdout, err := child.Output()
	var result outcome
	if err == nil {
		err = json.Unmarshal(stdout, &result)
	}
	if err != nil {
		return outcomeOf(fmt.Errorf("the case's own process failed: %w: %s", err, bytes.TrimSpace(stderr.Bytes())))
	}
	return result
}

func (t *tester) checkModel(ctx context.Context, model *onnx.Model, dir string) (largestError float64, err error) {
	dataSets, err := listFolder(dir, dataSetPrefix, "")
	if err != nil {
		return 0, err
	}
	if len(dataSets) == 0 {
		return 0, fmt.Errorf("it has no %sN folder", dataSetPrefix)
	}
	if t.stream == nil {
		t.stream, err = t.openStream(ctx, t.driver)
		if err != nil {
			return 0, err
		}
	}
	cfg := onnx.Config{Precision: t.flags.precision.dtype}
	cfg.Runner.Logger = t.logger()
	cfg.Runner.MaxGraphs = len(dataSets) // so that every data set is replayed
	session, err := model.Open(ctx, t.stream.Device(), cfg)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, session.Close(context.WithoutCancel(ctx))) }()

	for _, dataSet := range dataSets {
		largestInSet, err := t.checkDataSet(ctx, session, model.Info(), dataSet)
		if err != nil {
			return 0, fmt.Errorf("%s: %w", filepath.Base(dataSet), err)
		}
		largestError = max(largestError, largestInSet)
	}
	return largestError, nil
}

func (t *tester) checkDataSet(
	ctx context.Context, session *onnx.Session, info onnx.Info, dataSet string,
) (largestError float64, err error) {
	given, err := readNumbered(dataSet, "input", info.Inputs)
	if err != nil {
		return 0, err
	}
	expected, err := readNumbered(dataSet, "output", info.Outputs)
	if err != nil {
		return 0, err
	}
	inputs := onnx.Inputs{}
	for i, port := range info.Inputs {
		inputs[port.Name] = given[i]
	}
	for _, call := range []string{"first call", "replay"} {
		outputs, err := session.Infer(ctx, t.stream, inputs)
		if err != nil {
			return 0, fmt.Errorf("%s: %w", call, err)
		}
		for i, port := range info.Outputs {
			largestInOutput, err := t.flags.tolerance.compare(outputs[port.Name], expected[i])
			if err != nil {
				return 0, fmt.Errorf("%s: output %q: %w", call, port.Name, err)
			}
			largestError = max(largestError, largestInOutput)
		}
	}
	return largestError, nil
}
