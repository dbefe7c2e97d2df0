package collective

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/settings"
	"github.com/reprise/reprise/platform"
)

// launch leaves only those of the launchers' variables set.
func launch(t *testing.T, variables string) {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if regexp.MustCompile(`^(SLURM|OMPI|PMIX|MASTER|NCCL|LOCAL)_`).MatchString(name) {
			t.Setenv(name, "")
		}
	}
	for entry := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

func TestLauncherAddress(t *testing.T) {
	const twoMachines = "OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2"
	for variables, want := range map[string]string{
		"NCCL_COMM_ID=own:7 MASTER_ADDR=other":                                   `^own:7$`,
		"MASTER_ADDR=head MASTER_PORT=29500 SLURM_JOB_NODELIST=other":            `^head:29501$`,
		"MASTER_ADDR=::1 MASTER_PORT=1":                                          `^\[::1\]:2$`,
		"SLURM_STEP_NODELIST=rack[1-2]-gpu[07,09-12],x SLURM_JOB_NODELIST=other": `^rack1-gpu07:2\d{4}$`,
		"SLURM_JOB_NODELIST=a,b[1-3]":                                            `^a:`,
		"OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=2":                    `^127.0.0.1:`,

		twoMachines + " OMPI_MCA_orte_hnp_uri=12.0;tcp://10.0.0.1,10.1.0.1:40000": `^10.0.0.1:2\d{4}$`,
	} {
		launch(t, variables)
		assert.Regexp(t, want, lo.Must(launcherAddress()), variables)
	}
	for variables, want := range map[string]string{
		"":                                "no way to meet",
		"MASTER_ADDR=a MASTER_PORT=65535": "MASTER_PORT",
		"MASTER_ADDR=a MASTER_PORT=http":  "MASTER_PORT",
	} {
		launch(t, variables)
		_, err := launcherAddress()
		require.ErrorIs(t, err, platform.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}

func TestJobsOnOneMachineHaveTheirOwnPorts(t *testing.T) {
	assert.Empty(t, lo.FindDuplicatesBy([]string{
		"SLURM_JOB_ID=1 SLURM_STEP_ID=0", "SLURM_JOB_ID=1 SLURM_STEP_ID=1", "SLURM_JOB_ID=2 SLURM_STEP_ID=0",
		"PMIX_NAMESPACE=a", "PMIX_NAMESPACE=b",
	}, func(variables string) int {
		launch(t, variables)
		return jobPort()
	}))
}

func TestLocalRank(t *testing.T) {
	for variables, want := range map[string]int{
		"":                0,
		"SLURM_LOCALID=1": 1,
		"SLURM_LOCALID=1 OMPI_COMM_WORLD_LOCAL_RANK=2": 2,
		"SLURM_LOCALID=1 LOCAL_RANK=3":                 3,
	} {
		launch(t, variables)
		assert.Equal(t, want, lo.Must(LocalRank()), variables)
	}
	launch(t, "LOCAL_RANK=-1")
	_, err := LocalRank()
	assert.ErrorIs(t, err, platform.ErrInvalid)
}

// Under Slurm, mpirun starts the ranks on its own node itself, and the others through a step of one task a node.
func TestRanksOfOpenMPI5AgreeOnAnAddress(t *testing.T) {
	const (
		mpirun = "OMPI_COMM_WORLD_SIZE=6 OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_NAMESPACE=prterun-head-1-4242@1 "
		job    = "SLURM_JOB_ID=7 SLURM_JOB_NODELIST=gpu[1-3] "
		step   = "SLURM_STEP_ID=0 SLURM_STEP_NODELIST=gpu[2-3]"
	)
	address := func(variables string) string {
		launch(t, variables)
		found, err := launcherAddress()
		assert.NoError(t, err)
		return found
	}
	assert.Regexp(t, `^gpu1:`, address(mpirun+job))
	assert.Equal(t, address(mpirun+job), address(mpirun+job+step))
	assert.Regexp(t, `^head-1:`, address(mpirun))
}

func TestOnlySrunMakesAWorldOfASlurmJob(t *testing.T) {
	const job = "SLURM_JOB_ID=7 SLURM_JOB_NODELIST=gpu[1-2] SLURM_NTASKS=4 SLURM_PROCID=0 "
	for name, c := range map[string]struct {
		variables string
		size      int
	}{
		"a batch script": {job, 1},
		"salloc's shell": {job + "SLURM_STEP_ID=4294967290 SLURM_STEP_NODELIST=gpu1", 1},
		"srun":           {job + "SLURM_STEP_ID=0 SLURM_STEP_NODELIST=gpu[1-2]", 4},
		"mpirun":         {job + "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=3", 3},
	} {
		launch(t, c.variables)
		_, size := lo.Must2(settings.World(0, 0))
		assert.Equal(t, c.size, size, name)
	}
}
