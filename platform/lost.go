package platform

import (
	"fmt"
	"strings"

	"github.com/reprise/reprise/internal/settings"
)

// A LostError is the first cause of a device's loss. errors.Is(err, [ErrDeviceLost]) holds.
type LostError struct {
	Device string
	Cause  error
	// Launches holds the last few launches before the loss was seen, oldest first.
	Launches []Launch
	// Guilty is the launch that caused the loss. It is known only under [Debug.SyncLaunches], and is otherwise nil.
	Guilty *Launch

	debug Debug
}

func (e *LostError) Error() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %v, restart the process: %v", e.Device, ErrDeviceLost, e.Cause)
	if e.debug.LaunchLog == Off {
		fmt.Fprintf(&text, "\nThe last launches are unknown, since %s is off.", settings.LaunchLog)
	}
	if len(e.Launches) > 0 {
		text.WriteString("\nThe last launches, oldest first:")
	}
	for _, l := range e.Launches {
		fmt.Fprintf(&text, "\n  %v", l)
	}
	switch {
	case e.Guilty != nil:
		fmt.Fprintf(&text, "\nEach was waited for, so the guilty one is %v", e.Guilty)
		e.Guilty.writeStack(&text, "  ")
	case e.debug.SyncLaunches == On:
		text.WriteString("\nEach had finished, so the fault is in other work.")
	case len(e.Launches) > 0:
		fmt.Fprintf(&text, "\nA fault shows late; set %s=on to learn which launch made it.", settings.SyncLaunches)
	}
	return text.String()
}

// Unwrap returns the cause and [ErrDeviceLost].
func (e *LostError) Unwrap() []error { return []error{e.Cause, ErrDeviceLost} }
