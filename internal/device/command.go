package device

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// Command turns a node into the driver's terms, given the address of each buffer. Eager work and captured work both
// come through here.
func Command(n *ir.Node, function driver.Function, bases []driver.Addr) (driver.Command, error) {
	switch n.Op {
	case ir.Launch:
		return launchCommand(n, function, bases), nil
	case ir.Copy:
		dst, src := n.Args[0].Ref, n.Args[1].Ref
		transfer := driver.Transfer{Dst: address(dst, bases), Src: address(src, bases), Size: dst.Layout.Span()}
		return &driver.Copy{Transfer: transfer, Site: n.Site}, nil
	case ir.Fill:
		dst := n.Args[0].Ref
		value := byte(n.Args[1].Bits)
		return &driver.Fill{Dst: address(dst, bases), Size: dst.Layout.Span(), Value: value, Site: n.Site}, nil
	case ir.Foreign, ir.Library:
		return foreignCommand(n, bases), nil
	default:
		return nil, fmt.Errorf("%w: there is no command for a node of the kind %v", kernel.ErrInvalid, n.Op)
	}
}

func address(ref ir.Ref, bases []driver.Addr) driver.Addr {
	return bases[ref.Buffer] + driver.Addr(ref.Offset)
}

// launchCommand returns a new command each time. Reusing one would break a driver that looks at it later, which the
// contract forbids but nothing checks.
func launchCommand(n *ir.Node, function driver.Function, bases []driver.Addr) *driver.Launch {
	// The usual few arguments share the command's allocation.
	cmd := new(struct {
		driver.Launch
		room [6]driver.Arg
	})
	args := slices.Grow(cmd.room[:0], len(n.Kernel.Params))
	for i := range n.Kernel.Params {
		arg := &n.Args[i]
		if arg.Access == 0 {
			args = append(args, driver.Arg{Bits: arg.Bits})
		} else {
			args = append(args, driver.Arg{Bits: uint64(address(arg.Ref, bases)), Layout: arg.Ref.Layout})
		}
	}
	cmd.Launch = driver.Launch{Kernel: n.Kernel, Function: function, Grid: n.Grid, Args: args, Site: n.Site}
	return &cmd.Launch
}

func foreignCommand(n *ir.Node, bases []driver.Addr) *driver.Foreign {
	cmd := &driver.Foreign{Name: n.Name, Func: n.Func, Site: n.Site}
	for _, arg := range n.Args {
		r := driver.Range{Addr: address(arg.Ref, bases), Size: arg.Ref.Layout.Span(), Access: arg.Access}
		if arg.Access.Writes() {
			cmd.Writes = append(cmd.Writes, r)
		} else {
			cmd.Reads = append(cmd.Reads, r)
		}
	}
	return cmd
}
