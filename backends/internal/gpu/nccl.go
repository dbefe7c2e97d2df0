package gpu

import "github.com/reprise/reprise/platform/driver"

// NCCL describes NVIDIA's library of collectives, from 2.14, or another that has its interface.
func NCCL(name, file string, dirs []string) Library {
	const debug = "NCCL_DEBUG=WARN shows why"
	return Library{
		Name:  name,
		Files: []string{file},
		Dirs:  dirs,
		Symbols: map[string]string{
			"comm_id":      "ncclGetUniqueId",
			"comm_init":    "ncclCommInitRankConfig",
			"comm_state":   "ncclCommGetAsyncError",
			"comm_abort":   "ncclCommAbort",
			"comm_destroy": "ncclCommDestroy",
			"all_reduce":   "ncclAllReduce",
			"all_gather":   "ncclAllGather",
			"broadcast":    "ncclBroadcast",
		},
		Optional: map[string]string{"comm_version": "ncclGetVersion"},
		Codes: map[int]Code{
			1: {Name: "ncclUnhandledCudaError", Advice: debug},
			2: {Name: "ncclSystemError", Advice: debug},
			3: {Name: "ncclInternalError", Advice: debug},
			4: {Name: "ncclInvalidArgument", Advice: debug},
			5: {Name: "ncclInvalidUsage", Advice: "two ranks may be on one GPU; " + debug},
			6: {Name: "ncclRemoteError", Advice: debug, Kind: driver.ErrPeer},
		},
	}
}
