//go:build cuda && cgo

package cuda

import "regexp"

// uncommented returns PTX without its comments.
func uncommented(ptx []byte) []byte {
	return regexp.MustCompile(`//.*|/\*(?s:.*?)\*/`).ReplaceAll(ptx, nil)
}
