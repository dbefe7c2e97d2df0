package sim

import "syscall"

func threadID() int { return syscall.Gettid() }
