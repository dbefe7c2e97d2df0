package collective

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"math"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/reprise/reprise/platform"
)

// variable returns the first of the variables that is set, or "".
func variable(names ...string) string {
	for _, name := range names {
		if value := strings.TrimSpace(os.Getenv(name)); value != "" {
			return value
		}
	}
	return ""
}

// LocalRank returns this process's number among those that its launcher started on this machine,
// or 0 if there is no launcher. Where each process sees all the GPUs, it is the device to use.
func LocalRank() (int, error) {
	text := cmp.Or(variable("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"), "0")
	rank, err := strconv.Atoi(text)
	if err != nil || rank < 0 {
		return 0, fmt.Errorf("%w: the launcher's local rank is %q", platform.ErrInvalid, text)
	}
	return rank, nil
}

// launcherAddress returns where rank 0 is to listen. Every rank works out the same one.
func launcherAddress() (string, error) {
	if address := variable("NCCL_COMM_ID"); address != "" {
		return address, nil
	}
	host := cmp.Or(variable("MASTER_ADDR"), launcherHost())
	if host == "" {
		return "", fmt.Errorf("%w: the ranks have no way to meet; "+
			"set Config.ID, Config.Address, or MASTER_ADDR and MASTER_PORT", platform.ErrInvalid)
	}
	port := jobPort()
	if text := variable("MASTER_PORT"); text != "" {
		master, err := strconv.Atoi(text)
		if err != nil || master < 1 || master >= math.MaxUint16 {
			return "", fmt.Errorf("%w: MASTER_PORT is %q, and must be from 1 to 65534", platform.ErrInvalid, text)
		}
		port = master + 1 // torchrun itself listens on that one
	}
	return net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(port)), nil
}

// jobPort keeps jobs that share a machine apart, below the ports that the system hands out.
func jobPort() int {
	const first, count = 20000, 9000
	slurmStep := variable("SLURM_JOB_ID") + "." + variable("SLURM_STEP_ID")
	job := cmp.Or(variable("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"), slurmStep)
	return first + int(crc32.ChecksumIEEE([]byte(job))%count)
}

// launcherHost returns the machine where the launcher puts rank 0 unless told otherwise, or "".
func launcherHost() string {
	size := variable("OMPI_COMM_WORLD_SIZE")
	switch size {
	case "":
		return firstNode(variable("SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST"))
	case variable("OMPI_COMM_WORLD_LOCAL_SIZE"):
		return "127.0.0.1"
	default:
		// A Slurm step here is mpirun's way to reach the other nodes, and the ranks on its own node are not in it.
		return cmp.Or(openMPI4Host(), firstNode(variable("SLURM_JOB_NODELIST")), openMPI5Host())
	}
}

// openMPI4Host returns mpirun's machine, from a URI such as 1234.0;tcp://10.0.0.1,10.1.0.1:40000.
func openMPI4Host() string {
	_, hosts, _ := strings.Cut(variable("OMPI_MCA_orte_hnp_uri"), "tcp://")
	hosts, _, _ = strings.Cut(hosts, ":")
	host, _, _ := strings.Cut(hosts, ",")
	return host
}

// openMPI5Host returns mpirun's machine, from a job's name such as prterun-HOST-PID@1.
func openMPI5Host() string {
	pattern := regexp.MustCompile(`^(?:prterun|prte|mpirun|mpiexec)-(.+)-\d+@\d+$`)
	found := pattern.FindStringSubmatch(variable("PMIX_NAMESPACE"))
	if found == nil {
		return ""
	}
	return found[1]
}

// firstNode returns the first of a Slurm list such as rack[1-2]-gpu[07,09-12],other.
func firstNode(list string) string {
	firsts := regexp.MustCompile(`\[(\d+)[^\]]*\]`).ReplaceAllString(list, "$1")
	host, _, _ := strings.Cut(firsts, ",")
	return host
}
