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
	host := cmp.Or(variable("MASTER_ADDR"), openMPIHost(), slurmHost())
	if host == "" {
		return "", fmt.Errorf("%w: the ranks have no way to meet; set Config.ID, Config.Address, or MASTER_ADDR and MASTER_PORT", platform.ErrInvalid)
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
	job := cmp.Or(variable("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"), variable("SLURM_JOB_ID")+"."+variable("SLURM_STEP_ID"))
	return first + int(crc32.ChecksumIEEE([]byte(job))%count)
}

// openMPIHost returns mpirun's own machine, which is where it puts rank 0 unless told otherwise.
func openMPIHost() string {
	if size := variable("OMPI_COMM_WORLD_SIZE"); size != "" && size == variable("OMPI_COMM_WORLD_LOCAL_SIZE") {
		return "127.0.0.1"
	}
	// As in 1234.0;tcp://10.0.0.1,10.1.0.1:40000
	_, hosts, _ := strings.Cut(variable("OMPI_MCA_orte_hnp_uri"), "tcp://")
	hosts, _, _ = strings.Cut(hosts, ":")
	host, _, _ := strings.Cut(hosts, ",")
	return host
}

// slurmHost returns the first node of a list such as rack[1-2]-gpu[07,09-12],other.
func slurmHost() string {
	firsts := regexp.MustCompile(`\[(\d+)[^\]]*\]`).ReplaceAllString(variable("SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST"), "$1")
	host, _, _ := strings.Cut(firsts, ",")
	return host
}
