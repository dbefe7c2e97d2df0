// Package library stands for a package that has just been added to Reprise.
package library

import (
	"sync"

	"fork/platform/kernel"
)

// Nested takes a site under that many frames of its own.
func Nested(depth int) kernel.Site {
	if depth == 0 {
		return kernel.Here()
	}
	return Nested(depth - 1)
}

// Once takes a site in a function that the standard library calls.
func Once() kernel.Site {
	return sync.OnceValue(func() kernel.Site { return Nested(2) })()
}

// Detached takes a site on a goroutine that runs none of its caller's code.
func Detached() kernel.Site {
	sites := make(chan kernel.Site)
	go func() { sites <- Nested(0) }()
	return <-sites
}
