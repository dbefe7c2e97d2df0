package platform

import "slices"

// Scoped runs a part of a step, such as a layer, in a scope of its own. When f returns, every tensor that it made is
// freed, except for its result. The result belongs to s, and may be nil or hold nils. An eager step therefore holds the
// temporaries of only one part at a time. A graph is the same with it as without.
//
// An error in f is an error in s. f is called even if s already has one, so that the step can go on computing shapes.
func Scoped[T *Tensor | []*Tensor](s *Scope, f func(s *Scope) T) T {
	if f == nil {
		s.failed("Scoped", invalid("the function is nil"))
		return nil
	}
	if s.Err() != nil {
		return f(s)
	}
	var result []*Tensor
	called := false
	step := func(inner *Scope, _ []*Tensor) ([]*Tensor, error) {
		called = true
		result = slices.Clone(asList(f(inner)))
		return slices.DeleteFunc(slices.Clone(result), func(t *Tensor) bool { return t == nil }), nil
	}
	kept, err := s.stream.run(s.Context(), step, nil)
	s.Fail(err)
	if !called {
		return f(s)
	}
	for i, t := range result {
		switch {
		case t == nil:
		case err != nil:
			result[i] = invalidTensor(t.Layout())
		default:
			result[i] = kept[0]
			kept = kept[1:]
		}
	}
	return fromList[T](result)
}

func asList[T *Tensor | []*Tensor](tensors T) []*Tensor {
	if one, ok := any(tensors).(*Tensor); ok {
		return []*Tensor{one}
	}
	return any(tensors).([]*Tensor)
}

func fromList[T *Tensor | []*Tensor](list []*Tensor) T {
	if tensors, ok := any(list).(T); ok {
		return tensors
	}
	return any(list[0]).(T)
}
