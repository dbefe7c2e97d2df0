package conformance

func libraryCases() []testCase { return nil }
