package settings

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/reprise/reprise/platform/kernel"
)

// World returns this process's rank and the number of processes: those given or, if size is
// 0, those of the launcher that started it.
func World(rank, size int) (int, int, error) {
	source := "the config"
	// The innermost launcher comes first, since torchrun and mpirun both run under Slurm.
	launchers := [][2]string{{"RANK", "WORLD_SIZE"}, {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"}}
	if !aloneInSlurmJob() {
		launchers = append(launchers, [2]string{"SLURM_PROCID", "SLURM_NTASKS"})
	}
	for _, names := range launchers {
		rankText := strings.TrimSpace(os.Getenv(names[0]))
		sizeText := strings.TrimSpace(os.Getenv(names[1]))
		if size != 0 || rank != 0 || rankText == "" || sizeText == "" {
			continue
		}
		var rankErr, sizeErr error
		rank, rankErr = strconv.Atoi(rankText)
		size, sizeErr = strconv.Atoi(sizeText)
		source = names[0] + " and " + names[1]
		if err := errors.Join(rankErr, sizeErr); err != nil {
			return 0, 0, fmt.Errorf("%w: %s must be whole numbers: %w", kernel.ErrInvalid, source, err)
		}
	}
	if rank < 0 || size < 0 || rank >= max(size, 1) {
		return 0, 0, fmt.Errorf("%w: from %s, the rank is %d of %d", kernel.ErrInvalid, source, rank, size)
	}
	return rank, max(size, 1), nil
}

// aloneInSlurmJob reports whether this process comes from a batch script or from salloc's shell, and not from srun.
// Slurm calls either one task 0 of all that the job has room for, though it has started no other.
func aloneInSlurmJob() bool {
	// Slurm numbers its own kinds of step from here, the shell's among them.
	const firstSpecialStep = 0xfffffff0
	step, err := strconv.ParseUint(os.Getenv("SLURM_STEP_ID"), 10, 32)
	if err == nil {
		return step >= firstSpecialStep
	}
	return os.Getenv("SLURM_JOB_ID") != "" && os.Getenv("SLURM_STEP_NODELIST") == "" && os.Getenv("SLURM_PROCID") == "0"
}
