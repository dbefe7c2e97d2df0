package conformance

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform/driver"
)

// busyCase names the failure that stands in the report for a busy device. It is a failure, so that a reader who knows
// nothing of [Report.Busy] does not take an untested device for a sound one.
const busyCase = "device/has-free-memory"

// The device memory that cases need.
const (
	// libraryMemory is an allowance for what is loaded into the context: code, and the libraries' own state.
	libraryMemory = 192 * mebibyte
	// contextMemory is an allowance for a context, or for a communicator.
	contextMemory = 768 * mebibyte
	// usualMemory and largeMemory include libraryMemory. On a simulated device each case is held to its figure.
	usualMemory = 512 * mebibyte
	largeMemory = 1280 * mebibyte
)

// memoryNeeded returns the bytes that have to be free on the device, once this process has its context there.
func (c testCase) memoryNeeded() int {
	switch {
	case c.name == "clone/resident-cache-is-never-copied":
		return largeMemory
	case c.isolated, strings.HasPrefix(c.name, "collective/"):
		return usualMemory + contextMemory
	default:
		return usualMemory
	}
}

// checkMemoryNeeded keeps [testCase.memoryNeeded] true as cases are added.
func (t *caseEnv) checkMemoryNeeded(c testCase) {
	if !t.caps.Simulated || t.device.Health() != nil {
		return
	}
	peak := t.memory().Peak
	t.expect(peak+libraryMemory <= c.memoryNeeded(), "the case took %d bytes, which memoryNeeded does not allow", peak)
}

// openIfFree opens a device, unless it has less than the needed bytes free. It returns neither result for a device
// that fails in any other way, which the cases will then report.
func openIfFree(ctx context.Context, backend driver.Driver, d Device, needed int) (driver.Device, *BusyDevice, error) {
	opened, err := backend.Open(d.Index)
	if d.Memory < needed {
		// No wait would help a device that is too small, so it is not busy.
		return lo.Ternary(err == nil, opened, nil), nil, nil
	}
	if errors.Is(err, driver.ErrOutOfMemory) {
		return nil, busyWithoutContext(ctx, backend, d.Index, needed+contextMemory), nil
	}
	if err != nil {
		return nil, nil, nil //nolint:nilerr // each case opens the device again, and fails with the cause
	}
	free, err := opened.FreeMemory()
	if err != nil || free >= needed {
		return opened, nil, nil //nolint:nilerr // as above
	}
	return nil, &BusyDevice{Device: d.Index, Free: &free, Needed: needed}, opened.Close()
}

// busyWithoutContext describes a device that ran out of memory as it was opened. It returns nil if the device has
// enough free, since the cause is then a fault or a limit on the process.
func busyWithoutContext(ctx context.Context, backend driver.Driver, index, needed int) *BusyDevice {
	health, _ := healthOf(survey(ctx, backend), index)
	busy := &BusyDevice{Device: index, Free: health.FreeMemory, Needed: needed, NoContext: true}
	if busy.Free != nil && *busy.Free >= needed {
		return nil
	}
	return busy
}

func healthOf(survey driver.Survey, index int) (driver.Health, bool) {
	return lo.Find(survey.Health, func(h driver.Health) bool { return h.Device == index })
}

func (b BusyDevice) reason() string {
	state := "busy, and so not tested"
	if b.NoContext {
		state += ", with no room for a context"
	}
	free := "an unknown amount"
	if b.Free != nil {
		free = fmt.Sprintf("%d MiB", *b.Free/mebibyte)
	}
	return fmt.Sprintf("%s: %s of its memory is free, and the suite needs %d MiB; "+
		"stop what is using the device, and run again", state, free, b.Needed/mebibyte)
}

// usesSecondDevice reports whether the case also works on the next device, as [caseEnv.otherDevice] gives it.
func (c testCase) usesSecondDevice() bool {
	return lo.SomeBy(c.requires, func(r requirement) bool { return r.name == twoDevices.name })
}

// busyNeighbour returns the next device if it is too full for the case, which would then fail a device that is sound.
func busyNeighbour(
	ctx context.Context, backend driver.Driver, all []Device, index int, c testCase,
) (*BusyDevice, error) {
	if len(all) < 2 || !c.usesSecondDevice() {
		return nil, nil
	}
	opened, busy, err := openIfFree(ctx, backend, all[(index+1)%len(all)], c.memoryNeeded())
	if opened != nil {
		err = opened.Close()
	}
	return busy, err
}
