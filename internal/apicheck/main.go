// Command apicheck compares a module's public API with the listings in its api folder, which hold one fact a line.
// It fails if a released line no longer holds, or if api/next.txt is not exactly what has been added since.
// With -record it writes api/next.txt, and never any other file. See api/README.md.
package main

import (
	"flag"
	"fmt"
	"os"
)

func main() {
	dir := flag.String("module", ".", "the module's root folder")
	tags := flag.String("tags", "", "build tags, separated by commas")
	record := flag.Bool("record", false, "write the additions to api/next.txt")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	err := run(*dir, *tags, *record)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(dir, tags string, record bool) error {
	module, err := load(dir, tags)
	if err != nil {
		return err
	}
	recorded, err := readListings(dir)
	if err != nil {
		return err
	}
	current := list(module, recorded.released)
	if record {
		return recorded.record(current)
	}
	return recorded.check(current)
}
