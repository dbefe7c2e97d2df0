package replay

import (
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
)

// Command turns a node into the driver's terms, given the address of each
// buffer. Eager work and captured work both come through here.
func Command(n *ir.Node, function driver.Function, bases []driver.Addr) driver.Command {
	addr := func(arg *ir.Arg) driver.Addr { return bases[arg.Ref.Buffer] + driver.Addr(arg.Ref.Offset) }
	switch n.Op {
	case ir.Copy:
		dst, src := &n.Args[0], &n.Args[1]
		return &driver.Copy{Transfer: driver.Transfer{Dst: addr(dst), Src: addr(src), Size: dst.Ref.Layout.Span()}, Site: n.Site}
	case ir.Fill:
		dst := &n.Args[0]
		return &driver.Fill{Dst: addr(dst), Size: dst.Ref.Layout.Span(), Value: byte(n.Args[1].Bits), Site: n.Site}
	case ir.Foreign:
		cmd := &driver.Foreign{Name: n.Name, Func: n.Func, Site: n.Site}
		for i := range n.Args {
			arg := &n.Args[i]
			r := driver.Range{Addr: addr(arg), Size: arg.Ref.Layout.Span(), Access: arg.Access}
			if arg.Access.Writes() {
				cmd.Writes = append(cmd.Writes, r)
			} else {
				cmd.Reads = append(cmd.Reads, r)
			}
		}
		return cmd
	default:
		cmd := &driver.Launch{Kernel: n.Kernel, Function: function, Grid: n.Grid, Args: make([]driver.Arg, len(n.Kernel.Params)), Site: n.Site}
		for i := range cmd.Args {
			if arg := &n.Args[i]; arg.Access == 0 {
				cmd.Args[i].Bits = arg.Bits
			} else {
				cmd.Args[i] = driver.Arg{Bits: uint64(addr(arg)), Layout: arg.Ref.Layout}
			}
		}
		return cmd
	}
}
