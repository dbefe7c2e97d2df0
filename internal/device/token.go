package device

import (
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
)

// NewToken returns one byte that lasts as long as the device, and is no part of its heaps. Work that shares something
// other than tensors declares that it writes the token, and so takes turns.
func (d *Device) NewToken() (token Operand, _ error) {
	err := d.Order.Call(func() error {
		memory, err := d.native.Alloc(driver.DeviceSpace, 1)
		if err != nil {
			return err
		}
		block := &tokenBlock{native: d.native, memory: memory}
		d.Order.Own(block)
		token = Operand{Ref: d.Order.NewStorage(block, 1), Layout: BytesLayout(1)}
		return nil
	})
	return token, err
}

// A tokenBlock is an [order.Block] that is freed when the device closes.
type tokenBlock struct {
	native driver.Device
	memory driver.Memory
}

func (b *tokenBlock) Addr() driver.Addr  { return b.memory.Addr }
func (b *tokenBlock) Host() []byte       { return nil }
func (b *tokenBlock) Fence() order.Fence { return order.Fence{} }
func (b *tokenBlock) Free([]order.Fence) {}
func (b *tokenBlock) Close() error       { return b.native.Free(b.memory) }
