package conformance

func compileCases() []testCase { return nil }
