package platform

import (
	"fmt"
	"time"

	"github.com/reprise/reprise/internal/synccheck"
	"github.com/reprise/reprise/platform/kernel"
)

// startWatching readies an eager step that is under a strict check to see other libraries' syncs.
// If the device cannot, that is an error in error mode, and otherwise one warning.
func (s *Scope) startWatching(parent *Scope) error {
	d := s.stream.device
	caps := &s.stream.core.Device.Caps
	if parent != nil && parent.watcher != nil && parent.stream.device == d {
		s.watcher = parent.watcher // so that its syncs are judged by its own context
		return nil
	}
	if s.check == nil || !s.check.Strict || s.recorder() != nil || !caps.Async {
		return nil
	}
	err := fmt.Errorf("%w: %s has no way to watch them", ErrUnsupported, d.platform.Name())
	if caps.Watcher != nil {
		err = caps.Watcher.Start()
	}
	switch {
	case err == nil:
		s.watcher = caps.Watcher
	case s.check.Level == synccheck.Error:
		return fmt.Errorf("the strict gate cannot see other libraries' syncs: %w", err)
	default:
		s.check.Ledger.WarnUnwatched(err)
	}
	return nil
}

// watch calls f, and judges each sync that another library makes in it. who names that library.
func (s *Scope) watch(who string, site kernel.Site, f func()) (err error) {
	start := time.Now()
	calls := s.watcher.Watch(f)
	elapsed := time.Since(start)
	for _, call := range calls {
		op := call + " by " + who
		decision := synccheck.Decide(s.Context(), op, site, nil)
		decision.Waited(elapsed / time.Duration(len(calls))) // the most that it can have been
		if decision.Refused && err == nil {
			err = &SyncError{Op: op, Site: site, Foreign: true}
		}
	}
	return err
}
