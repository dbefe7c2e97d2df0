//go:build !linux

package sim

// threadID cannot tell threads apart here, so the rule that a capture ends on the
// thread that began it goes unchecked.
func threadID() int { return 0 }
