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
	for _, names := range [][2]string{{"RANK", "WORLD_SIZE"}, {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"}, {"SLURM_PROCID", "SLURM_NTASKS"}} {
		rankText, sizeText := strings.TrimSpace(os.Getenv(names[0])), strings.TrimSpace(os.Getenv(names[1]))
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
