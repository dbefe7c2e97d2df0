package platform

import (
	"cmp"

	"github.com/reprise/reprise/internal/settings"
)

// A Switch is on or off. The empty Switch is unset.
type Switch string

// The positions of a switch.
const (
	On  Switch = "on"
	Off Switch = "off"
)

// Debug holds the settings that decide how much detail the report of a failure on a device has. Each field's comment
// gives, in parentheses, the environment variable that applies if the field is unset, and then the default.
type Debug struct {
	// LaunchLog (REPRISE_LAUNCH_LOG, on) keeps the Go site of each launch.
	LaunchLog Switch
	// LaunchLogSize (REPRISE_LAUNCH_LOG_SIZE, 1,024) is how many launches and replays each
	// device remembers. A graph remembers its own for as long as it lives.
	LaunchLogSize int
	// LaunchStacks (REPRISE_LAUNCH_STACKS, off) keeps each launch's whole stack too.
	LaunchStacks Switch
	// StoredFailures (REPRISE_STORED_FAILURES, 16) is how many failed assertions a report
	// holds whole. The rest are counted.
	StoredFailures int
	// SyncLaunches (REPRISE_SYNC_LAUNCHES, off) runs one launch at a time and waits for it, and
	// makes runners eager, so that the launch which loses a device is the one that is named.
	SyncLaunches Switch
}

// The limits of the two sizes.
const (
	maxLaunchLogSize  = 1 << 20
	maxStoredFailures = 1 << 12
)

func (d Debug) resolve() (Debug, error) {
	var errs [5]error
	d.LaunchLog, errs[0] = settings.Switch(settings.LaunchLog, "LaunchLog", d.LaunchLog, On)
	d.LaunchLogSize, errs[1] = settings.Count(settings.LaunchLogSize, "LaunchLogSize",
		d.LaunchLogSize, 1024, maxLaunchLogSize)
	d.LaunchStacks, errs[2] = settings.Switch(settings.LaunchStacks, "LaunchStacks", d.LaunchStacks, Off)
	d.StoredFailures, errs[3] = settings.Count(settings.StoredFailures, "StoredFailures",
		d.StoredFailures, 16, maxStoredFailures)
	d.SyncLaunches, errs[4] = settings.Switch(settings.SyncLaunches, "SyncLaunches", d.SyncLaunches, Off)
	return d, cmp.Or(errs[:]...)
}

// Debug returns the settings in force, with their defaults filled in.
func (d *Device) Debug() Debug { return d.platform.cfg.Debug }
