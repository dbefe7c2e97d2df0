package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

type onnxTestFlags struct {
	tolerance   tolerance
	precision   precisionFlag
	run         string
	json, child bool
}

type onnxTestReport struct {
	Backend string       `json:"backend"`
	Passed  int          `json:"passed"`
	Failed  int          `json:"failed"`
	Refused int          `json:"refused"`
	Cases   []caseReport `json:"cases"`
}

type caseReport struct {
	Name   string     `json:"name"`
	Status caseStatus `json:"status"`
	Reason string     `json:"reason"`

	largestError float64
}

func (a *app) onnxTestCommand() *cobra.Command {
	var f onnxTestFlags
	cmd := &cobra.Command{
		Use:   "test DIR...",
		Short: "Check models against their expected outputs",
		Long: "Check models against their expected outputs. Each DIR is an ONNX test folder, or a folder of them.\n" +
			"A test folder has model.onnx and test_data_set_N/{input,output}_K.pb.",
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, dirs []string) error { return a.onnxTest(cmd.Context(), dirs, f) },
	}
	flags := cmd.Flags()
	flags.Float64Var(&f.tolerance.relative, "rtol", 1e-3, "the relative tolerance")
	flags.Float64Var(&f.tolerance.absolute, "atol", 1e-5, "the absolute tolerance")
	flags.StringVar(&f.run, "run", "", "run the cases whose names match this `regexp`")
	flags.BoolVar(&f.json, "json", false, "print the report as JSON")
	flags.BoolVar(&f.child, "child", false, "run one case, and report it to the parent process")
	flags.Lookup("child").Hidden = true
	f.precision.addTo(cmd)
	return cmd
}

func (a *app) onnxTest(ctx context.Context, dirs []string, f onnxTestFlags) (err error) {
	if !(f.tolerance.relative >= 0 && f.tolerance.absolute >= 0) {
		return usageErrorf("--rtol and --atol must be 0 or more")
	}
	cases, err := selectCases(dirs, f.run)
	if err != nil {
		return err
	}
	choice, err := a.choose()
	if err != nil {
		return err
	}
	t := &tester{app: a, flags: f, driver: choice.Driver}
	// A backend that cannot start, or a wrong setting, is one error instead of a failure of every case.
	t.stream, err = a.openStream(ctx, choice.Driver)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.close(ctx)) }()
	if err := checkRunnerSettings(ctx, t.stream.Device().Platform()); err != nil {
		return err
	}
	if f.child {
		return writeJSON(a.Stdout, t.run(ctx, cases[0]))
	}

	report := onnxTestReport{Backend: choice.Driver.Name()}
	for i, c := range cases {
		result := t.run(ctx, c)
		if ctx.Err() != nil {
			return fmt.Errorf("the run was interrupted after %d of %d cases", i, len(cases))
		}
		report.add(c.name, result)
		printf(a.Stderr, "[%d/%d] %-7s %s\n", i+1, len(cases), result.Status, printable(c.name))
	}
	if err := a.writeTestReport(report, f.json); err != nil {
		return err
	}
	if report.Passed < len(cases) {
		return fmt.Errorf("%d of %d cases did not pass", len(cases)-report.Passed, len(cases))
	}
	return nil
}

// checkRunnerSettings reports a wrong value of a variable such as REPRISE_CAPTURE, which only a new runner reads.
func checkRunnerSettings(ctx context.Context, p platform.Platform) error {
	r, err := runner.New(p, runner.Config{})
	if err != nil {
		return asUsageError(err)
	}
	return r.Close(ctx)
}

func selectCases(dirs []string, pattern string) ([]testCase, error) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return nil, usageErrorf("--run: %w", err)
	}
	cases, err := findCases(dirs)
	if err != nil {
		return nil, err
	}
	cases = lo.Filter(cases, func(c testCase, _ int) bool { return wanted.MatchString(c.name) })
	if len(cases) == 0 {
		return nil, fmt.Errorf("no case matches %q", pattern)
	}
	return cases, nil
}

func (r *onnxTestReport) add(name string, result outcome) {
	r.Cases = append(r.Cases, caseReport{name, result.Status, result.Reason, result.LargestError})
	switch result.Status {
	case casePassed:
		r.Passed++
	case caseFailed:
		r.Failed++
	case caseRefused:
		r.Refused++
	}
}

func (a *app) writeTestReport(report onnxTestReport, asJSON bool) error {
	if asJSON {
		return writeJSON(a.Stdout, report)
	}
	for _, c := range report.Cases {
		detail := c.Reason
		if c.Status == casePassed {
			detail = fmt.Sprintf("largest error %.2g", c.largestError)
		}
		printf(a.Stdout, "%-7s %-40s %s\n", c.Status, printable(c.Name), printable(detail))
	}
	printf(a.Stdout, "\n%s: %d passed, %d failed, %d refused\n",
		report.Backend, report.Passed, report.Failed, report.Refused)
	return nil
}
