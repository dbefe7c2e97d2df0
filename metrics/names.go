package metrics

import "github.com/prometheus/client_golang/prometheus"

type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func counter(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("reprise_"+name+"_total", help, labels, nil), prometheus.CounterValue}
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("reprise_"+name, help, labels, nil), prometheus.GaugeValue}
}

func (m metric) send(to chan<- prometheus.Metric, value float64, labels ...string) {
	sample, err := prometheus.NewConstMetric(m.desc, m.kind, value, labels...)
	if err != nil { // a name that is not UTF-8
		sample = prometheus.NewInvalidMetric(m.desc, err)
	}
	to <- sample
}

var (
	runnerUp       = gauge("runner_up", "1 until the runner has failed or closed.", "runner")
	graphs         = gauge("graphs", "Graphs held.", "runner")
	captures       = counter("captures", "Graphs captured.", "runner")
	failedCaptures = counter("failed_captures", "Captures that failed.", "runner")
	hits           = counter("hits", "Calls that were replayed.", "runner")
	eager          = counter("eager_calls", "Calls that ran eagerly.", "runner", "reason")
	evictions      = counter("evictions", "Graphs evicted.", "runner")
	bucketed       = counter("bucketed_rows", "Total length of bucketed calls, multiplied over axes.", "runner")
	padding        = counter("padding_rows", "Total size of buckets used, less the calls' length.", "runner")
	copied         = counter("copied_bytes", "Bytes that replays copied in and out of the pool.", "runner")
	passTime       = counter("pass_seconds", "Time in each pass.", "runner", "pass")

	deviceUp   = gauge("device_up", "1 until the device is lost.", "device")
	assertions = counter("failed_assertions", "Device-side assertions that failed.", "device")
	syncs      = counter("syncs", "Times that the host waited for the device.", "device")
	syncTime   = counter("sync_seconds", "Time that the host waited for the device.", "device")
	loads      = counter("code_loads", "Loads of code, each of which waits for the whole device.", "device")
	loadTime   = counter("code_load_seconds", "Time in loads of code, with their waits.", "device")
	poolBytes  = gauge("pool_bytes", "Bytes in a graph pool: the global one, or the one of the runner named.",
		"device", "runner")
	allocated = gauge("allocator_bytes", "Bytes that the allocator holds, pools included.",
		"device", "space", "state")
	free   = gauge("free_bytes", "Device memory that the driver has left.", "device")
	leaked = counter("leaked_tensors", "Tensors that the garbage collector found unfreed.", "device")

	violations = counter("sync_violations", "Syncs that the gate warned of or refused.")

	all = []metric{
		runnerUp, graphs, captures, failedCaptures, hits, eager, evictions, bucketed, padding, copied, passTime,
		deviceUp, assertions, syncs, syncTime, loads, loadTime, poolBytes, allocated, free, leaked, violations,
	}
)
