package platform

// Scoped runs a part of a step, such as a layer, in a scope of its own. When f returns, all that it made is freed,
// except for its result, which then belongs to s. An eager step therefore holds the temporaries of only one part at a
// time. A graph is the same with it as without.
//
// An error in f is an error in s. f is called even if s already has one, so that the step can go on computing shapes.
func Scoped[T *Tensor | []*Tensor](s *Scope, f func(s *Scope) T) T {
	if s.Err() != nil {
		return f(s)
	}
	var made []*Tensor
	called := false
	kept, err := s.stream.Run(s.waitContext(), func(inner *Scope, _ []*Tensor) ([]*Tensor, error) {
		called = true
		made = asList(f(inner))
		return made, nil
	})
	if err == nil {
		return fromList[T](kept)
	}
	s.Fail(err)
	if !called {
		return f(s)
	}
	layouts := make([]*Tensor, len(made))
	for i, t := range made {
		layouts[i] = invalidTensor(t.Layout())
	}
	return fromList[T](layouts)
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
