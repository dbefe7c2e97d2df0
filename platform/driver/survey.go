package driver

// A Surveyor is a [Driver] that can say what it found on the machine, for people.
type Surveyor interface {
	Survey() Survey
}

// A Survey is what a backend found, whether or not it has a device.
type Survey struct {
	// Variables are those that are set and decide which devices are visible, as NAME=value.
	Variables []string `json:"variables,omitempty"`
	// Libraries has the one that drives the device, and then the optional ones.
	Libraries []Library `json:"libraries,omitempty"`
}

// A Library is the outcome of looking for one.
type Library struct {
	Name string `json:"name"`
	// Path is empty if no usable one was found.
	Path    string    `json:"path"`
	Version string    `json:"version,omitempty"`
	Tried   []Attempt `json:"tried"`
}

// An Attempt is one place that a library was looked for.
type Attempt struct {
	Path    string `json:"path"`
	Outcome string `json:"outcome"`
}
