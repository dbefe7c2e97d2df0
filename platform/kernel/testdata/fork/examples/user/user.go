// Package user is in the library's module, but only uses the library.
package user

import (
	"fork/library"
	"fork/platform/kernel"
)

// Call returns the site of its own call to the library.
func Call() kernel.Site { return library.Nested(2) }
