package platform

import (
	"fmt"
	"strings"

	"github.com/reprise/reprise/internal/settings"
)

// A LostError is the first cause of a device's loss. Its kind is [ErrDeviceLost].
type LostError struct {
	Device string
	Cause  error
	// Launches holds the last few before the loss was seen, oldest first.
	Launches []Launch
	// Guilty is the one that was running alone, under [Debug.SyncLaunches], and otherwise nil.
	Guilty *Launch

	debug Debug
}

func (d *openDevice) explainLoss(cause error) error {
	const shown = 8
	e := &LostError{Device: d.name, Cause: cause, debug: d.Debug()}
	for _, entry := range d.log.Last(shown) {
		e.Launches = append(e.Launches, newLaunch(entry))
	}
	if d.turnstile != nil {
		if suspect := d.turnstile.suspect.Load(); suspect != nil {
			e.Guilty = new(newLaunch(*suspect))
		}
	}
	return e
}

func (e *LostError) Error() string {
	var w strings.Builder
	fmt.Fprintf(&w, "%s: %v, restart the process: %v", e.Device, ErrDeviceLost, e.Cause)
	if e.debug.LaunchLog == Off {
		fmt.Fprintf(&w, "\nThe last launches are unknown, since %s is off.", settings.LaunchLog)
	}
	if len(e.Launches) > 0 {
		w.WriteString("\nThe last launches, oldest first:")
	}
	for _, l := range e.Launches {
		fmt.Fprintf(&w, "\n  %v", l)
	}
	switch {
	case e.Guilty != nil:
		fmt.Fprintf(&w, "\nEach was waited for, so the guilty one is %v", e.Guilty)
		e.Guilty.writeStack(&w, "  ")
	case e.debug.SyncLaunches == On:
		w.WriteString("\nEach had finished, so the fault is in other work.")
	case len(e.Launches) > 0:
		fmt.Fprintf(&w, "\nA fault shows late; set %s=on to learn which launch made it.", settings.SyncLaunches)
	}
	return w.String()
}

// Unwrap returns the cause, and the kind.
func (e *LostError) Unwrap() []error { return []error{e.Cause, ErrDeviceLost} }
