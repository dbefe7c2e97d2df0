package conformance

func sharingCases() []testCase { return nil }
