//go:build !cgo

package dlpack

import (
	"fmt"

	"github.com/reprise/reprise/platform"
)

var errNoCgo = fmt.Errorf("%w: this program was built without cgo", platform.ErrUnsupported)

// callDeleter has nothing to call: without cgo, nothing can have made a managed tensor.
func (Managed) callDeleter() {}

func (Managed) describe() (description, error) { return description{}, errNoCgo }

func newManaged(description, bool, *platform.Loan) (Managed, error) { return Managed{}, errNoCgo }
