//go:build !(cgo && cuda)

package main

import (
	"errors"

	"github.com/reprise/reprise/platform"
)

func newTransform(*platform.Device, int) (transform, error) {
	return transform{}, errors.New("this example calls cuFFT, so build it with cgo and -tags cuda")
}
