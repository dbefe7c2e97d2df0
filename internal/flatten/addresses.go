package flatten

import (
	_ "embed"

	"github.com/reprise/reprise/platform/kernel"
)

// AddressesPerLaunch must match addresses.cu.
const AddressesPerLaunch = 32

var (
	//go:embed addresses.cu
	addressesSource []byte
	//go:embed addresses.ptx
	addressesPTX []byte
)

// WriteAddresses fills the first count entries of a table, with a block of AddressesPerLaunch threads. It is a kernel,
// and not a copy from the host, so that a replay can give it other addresses.
var WriteAddresses = &kernel.Kernel{
	Name: "reprise_write_addresses",
	Params: []kernel.Param{
		kernel.Out("table", kernel.Int64),
		kernel.Array(AddressesPerLaunch,
			kernel.In("entries", kernel.AnyDType).Accepting(kernel.DTypes()...).AsOptional()),
		kernel.Scalar("count", kernel.Int32),
	},
	Code: []kernel.Code{{Format: kernel.PTX, Data: addressesPTX}, {Format: kernel.Source, Data: addressesSource}},
	// A Go body is given a table's tensors themselves, and has no use for their addresses.
	Body: func(c *kernel.Call) { clear(kernel.Tensor[int64](c, 0)) },
}
