package conformance

import (
	"errors"
	"log/slog"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

func failureChecks() []check {
	return []check{
		{name: "failure/failed-runner-refuses", run: failedRunnerRefuses, needs: []need{graphs}},
	}
}

var errPlanted = errors.New("planted failure")

func failedRunnerRefuses(t *trial) {
	runs := 0
	f := subject{t, t.newRunner(runner.Config{Name: "decoder", Hint: "pass --no-graphs"}), "step", func(s *scope, in []*tensor) ([]*tensor, error) {
		runs++
		if platform.Recording(s.Context()) {
			return nil, errPlanted
		}
		return in, nil
	}}
	err := f.refusal(t.vector(1))
	t.fails(err, runner.ErrCaptureFailed, "decoder", "writes stand")
	t.fails(err, errPlanted)

	for _, in := range [][]*tensor{{t.vector(1)}, {t.vector(1, 2)}, nil} {
		err := f.refusal(in...)
		t.fails(err, runner.ErrRefused, "decoder", "pass --no-graphs")
		t.fails(err, errPlanted)
	}
	t.that(runs == 2, "the step ran %d times, not only to prime and to record", runs)
	t.counted(f.runner, 0, 1, 0)
	t.that(len(t.logs.at(slog.LevelError)) == 1, "the failure was not logged once: %q", t.logs.at(slog.LevelError))
}
