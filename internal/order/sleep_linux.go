package order

import (
	"syscall"
	"time"
)

// sleep is as short as asked. [time.Sleep] would round up to the poller's millisecond.
func sleep(d time.Duration) {
	_ = syscall.Nanosleep(new(syscall.NsecToTimespec(int64(d))), nil) // waking early does no harm
}
