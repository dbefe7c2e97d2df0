package conformance

func poolChecks() []check {
	return []check{
		{name: "pool/graphs-take-turns", run: graphsTakeTurns},
	}
}

// poolMates returns A(x) = 2(x+1) and B(x) = 3x−1, each with a temporary, behind
// two runners.
func poolMates(t *trial) (a, b subject) {
	a = t.subject(single(func(s *scope, x *tensor) *tensor { return t.line(s, 2, t.line(s, 1, x, 1), 0) }))
	b = t.subject(single(func(s *scope, x *tensor) *tensor { return t.line(s, 1, t.line(s, 3, x, 0), -1) }))
	a.call(t.vector(9, 9, 9, 9))
	b.call(t.vector(9, 9))
	return a, b
}

func graphsTakeTurns(t *trial) {
	a, b := poolMates(t)
	x, y, z := t.vector(1, 2), t.vector(0, 1, 2, 3), t.vector(5, 5)
	x, y, z = b.call(x), a.call(y), b.call(z)
	t.holds(x, 2, 5)
	t.holds(y, 2, 4, 6, 8)
	t.holds(z, 14, 14)
	t.counted(a.runner, 1, 0, 1)
	t.counted(b.runner, 1, 0, 2)
}
