//go:build !linux

package order

import "time"

func sleep(d time.Duration) { time.Sleep(d) }
