package platform

import (
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/reprise/reprise/internal/flatten"
	"github.com/reprise/reprise/platform/kernel"
)

// flatArgs collects a launch's arguments in the order of [kernel.Kernel.Flatten], and the counts that it takes.
type flatArgs struct {
	scope  *Scope
	values []any
	counts []int
}

// launchFlattened launches a kernel that is not flat.
func (s *Scope) launchFlattened(k *kernel.Kernel, grid kernel.Grid, args []any) error {
	flat := flatArgs{scope: s}
	for i, p := range k.Params {
		if err := flat.add(p, args[i]); err != nil {
			return argumentError(k, i, err)
		}
	}
	if slices.ContainsFunc(k.Params, func(p kernel.Param) bool { return p.Passing == kernel.Symbol }) {
		turn, err := s.stream.device.symbolTurn.tensor(s.stream.device)
		if err != nil {
			return err
		}
		flat.values = append(flat.values, turn)
	}
	return s.launch(flatten.Kernel(k, flat.counts), grid, flat.values)
}

func (f *flatArgs) add(p kernel.Param, arg any) error {
	switch {
	case p.Fields() != nil:
		return f.addFields(p.Fields(), arg)
	case p.Passing == kernel.Table || p.Passing == kernel.Indirect:
		return f.addList(p, arg)
	default:
		f.addOne(p, arg)
		return nil
	}
}

func (f *flatArgs) addOne(p kernel.Param, arg any) {
	isNil := arg == nil || arg == (*Tensor)(nil)
	switch {
	case !p.Optional:
		f.values = append(f.values, arg)
	case !isNil:
		f.counts = append(f.counts, 1)
		f.values = append(f.values, arg)
	case p.Passing == kernel.Direct:
		f.counts = append(f.counts, 0)
		f.values = append(f.values, 0)
	default:
		f.counts = append(f.counts, 0)
	}
}

func (f *flatArgs) addFields(fields []kernel.Param, arg any) error {
	values, err := membersOf(arg)
	if err != nil {
		return err
	}
	if len(values) != len(fields) {
		return invalid("it must have %d fields or elements, and this %T has %d", len(fields), arg, len(values))
	}
	for i, field := range fields {
		if err := f.add(field, values[i]); err != nil {
			return fmt.Errorf("%s: %w", field.Name, err)
		}
	}
	return nil
}

// membersOf returns the fields of a struct, the elements of a slice or an array, or the parts of a complex number.
func membersOf(arg any) (members []any, _ error) {
	switch z := arg.(type) {
	case complex64:
		return []any{real(z), imag(z)}, nil
	case complex128:
		return []any{real(z), imag(z)}, nil
	case *Tensor:
		return nil, invalid("it must be a struct, a slice or an array, not a tensor")
	}
	v := reflect.Indirect(reflect.ValueOf(arg))
	switch v.Kind() {
	case reflect.Slice, reflect.Array:
		for _, element := range v.Seq2() {
			members = append(members, element.Interface())
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Name == "_" {
				continue
			}
			if !field.IsExported() {
				return nil, invalid("the field %s of %T must be exported", field.Name, arg)
			}
			members = append(members, value.Interface())
		}
	default:
		return nil, invalid("it must be a struct, a slice or an array, not %T(%v)", arg, arg)
	}
	return members, nil
}

func (f *flatArgs) addList(p kernel.Param, arg any) error {
	tensors, ok := arg.([]*Tensor)
	if !ok && arg != nil {
		return invalid("it must be a []*Tensor, not %T", arg)
	}
	f.counts = append(f.counts, len(tensors))
	if p.Passing == kernel.Table {
		if err := f.addTable(p, tensors); err != nil {
			return err
		}
	}
	for _, t := range tensors {
		f.addOne(p, t)
	}
	return nil
}

// addTable enqueues the work that writes the tensors' addresses into a temporary, and adds that.
func (f *flatArgs) addTable(p kernel.Param, tensors []*Tensor) error {
	s := f.scope
	if len(tensors) == 0 {
		f.values = append(f.values, 0)
		return nil
	}
	for i, t := range tensors {
		if t == nil && p.Optional {
			continue
		}
		if err := s.checkUsable(t); err != nil {
			return fmt.Errorf("entry %d: %w", i, err)
		}
		if err := p.Admit(t.Layout(), t.Alignment()); err != nil {
			return fmt.Errorf("entry %d: %w", i, err)
		}
	}

	const most = flatten.AddressesPerLaunch
	grid := kernel.Grid{Blocks: kernel.Dim3{X: 1}, Threads: kernel.Dim3{X: most}}
	table := s.Empty(Int64, len(tensors))
	for first := 0; first < len(tensors); first += most {
		var entries [most]*Tensor
		count := copy(entries[:], tensors[first:])
		s.Launch(flatten.WriteAddresses, grid, s.View(table, Slice(0, first, first+count)), entries, count)
	}
	f.values = append(f.values, table)
	return s.Err()
}

// A symbolTurn is one byte that every launch with symbols declares that it writes. A symbol is memory that all of a
// module's launches share, and this is what keeps them from overlapping, across streams and within graphs.
type symbolTurn struct {
	mu   sync.Mutex
	byte *Tensor
}

func (t *symbolTurn) tensor(d *Device) (*Tensor, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byte != nil {
		return t.byte, nil
	}
	operand, err := d.core.Load().NewToken()
	if err != nil {
		return nil, err
	}
	t.byte = &Tensor{operand: operand, device: d}
	return t.byte, nil
}
