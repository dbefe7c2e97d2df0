package driver

import (
	"cmp"
	"fmt"
	"strings"
)

// A Surveyor is a [Driver] that can say what it found on the machine, for people.
type Surveyor interface {
	// Survey may open libraries, but creates no context.
	Survey() Survey
}

// A Survey is what a backend found, whether or not it has a device.
type Survey struct {
	// Variables are those that are set and decide which devices are visible, as NAME=value.
	Variables []string `json:"variables,omitempty"`
	// Libraries has the one that drives the device, and then the optional ones.
	Libraries []Library `json:"libraries,omitempty"`
	// KernelDriver is the version of the operating system's driver, such as 580.178.04, or empty if it is not known.
	// [Info.DriverVersion] is another number: the level of the API, such as CUDA 13.0.
	KernelDriver string `json:"kernel_driver_version,omitempty"`
	// Health has an entry for each visible device, if the vendor's management library is installed.
	Health []Health `json:"health,omitempty"`
}

// Health is what a device's hardware says of itself. A reading that could not be made is nil, and Unread says why.
type Health struct {
	// Device is the index in [Driver.Devices].
	Device int `json:"device"`
	// Partition means that the device is a part of a GPU, such as a MIG instance. FreeMemory is then the part's, and
	// the other readings are the whole GPU's.
	Partition bool `json:"partition,omitempty"`
	// FreeMemory is in bytes.
	FreeMemory *int `json:"free_bytes"`
	// UncorrectedErrors counts the errors that ECC could not correct since the driver was loaded.
	UncorrectedErrors *int `json:"uncorrected_ecc_errors"`
	// LifetimeUncorrectedErrors counts them over the life of the GPU.
	LifetimeUncorrectedErrors *int          `json:"lifetime_uncorrected_ecc_errors"`
	RemappedRows              *RemappedRows `json:"remapped_rows"`
	// Throttling lists the reasons why the clocks are held down now. Being idle is not one.
	Throttling []string `json:"throttling"`
	// Unread maps the JSON name of each missing reading to the reason, such as "not supported".
	Unread map[string]string `json:"unread,omitempty"`
}

// String gives the ECC errors, the remapped rows and the throttling, on a line each.
func (h Health) String() string {
	unknown := func(name string) string { return fmt.Sprintf("unknown (%s)", cmp.Or(h.Unread[name], "not read")) }
	ecc := unknown("uncorrected_ecc_errors")
	if h.UncorrectedErrors != nil {
		ecc = fmt.Sprintf("%d since the driver was loaded", *h.UncorrectedErrors)
	}
	if h.LifetimeUncorrectedErrors != nil {
		ecc += fmt.Sprintf(", %d in all", *h.LifetimeUncorrectedErrors)
	}
	rows := unknown("remapped_rows")
	if h.RemappedRows != nil {
		rows = h.RemappedRows.describe()
	}
	throttling := unknown("throttling")
	if h.Throttling != nil {
		throttling = cmp.Or(strings.Join(h.Throttling, ", "), "none")
	}
	text := fmt.Sprintf("uncorrected ECC errors: %s\nremapped rows: %s\nthrottling: %s", ecc, rows, throttling)
	if h.Partition {
		return "it is a partition, and these are the whole GPU's:\n" + text
	}
	return text
}

// RemappedRows describes the rows of memory that a GPU has replaced with spare ones.
type RemappedRows struct {
	// These count the rows by the kind of error that they had.
	Correctable   int `json:"correctable"`
	Uncorrectable int `json:"uncorrectable"`
	// Pending means that a row will be replaced when the GPU is next reset.
	Pending bool `json:"pending"`
	// Failed means that a row could not be replaced.
	Failed bool `json:"failed"`
}

func (r RemappedRows) describe() string {
	text := fmt.Sprintf("%d correctable, %d uncorrectable", r.Correctable, r.Uncorrectable)
	if r.Pending {
		text += "; one is pending, so reset the GPU"
	}
	if r.Failed {
		text += "; one has failed, so have the GPU serviced"
	}
	if !r.Pending && !r.Failed {
		text += "; none is pending or has failed"
	}
	return text
}

// A Library is the outcome of looking for one.
type Library struct {
	Name string `json:"name"`
	// Path is empty if no usable one was found.
	Path string `json:"path"`
	// Version is what the library reports or, if it has no way to, the number in the name of its file.
	Version string `json:"version,omitempty"`
	// Tried lists the places where it was looked for, in order.
	Tried []Attempt `json:"tried"`
	// File is the name of the file that Path leads to, which often tells the exact build: libnvrtc.so.13.0.88.
	File string `json:"file,omitempty"`
}

// An Attempt is one place that a library was looked for.
type Attempt struct {
	Path    string `json:"path"`
	Outcome string `json:"outcome"`
}
