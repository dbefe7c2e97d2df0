// This command prints the file that each of several sites names.
package main

import (
	"fmt"
	"path/filepath"

	"fork/examples/user"
	"fork/library"
	"fork/platform/kernel"
)

func show(what string, site kernel.Site) {
	fmt.Printf("%s: %s\n", what, filepath.Base(site.String()))
}

func main() {
	show("shallow", library.Nested(2))
	show("deep", library.Nested(100))
	show("through the standard library", library.Once())
	show("from an example", user.Call())
	show("on the library's goroutine", library.Detached())
}
