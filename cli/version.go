package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/internal/version"
)

type versionReport struct {
	version.Info
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (a *app) versionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Show Reprise's version, and the Go that built it",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			report := versionReport{version.Read(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			if asJSON {
				return writeJSON(a.Stdout, report)
			}
			printf(a.Stdout, "reprise %s (%s, %s)\n", report.Info, report.Go, report.Platform)
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the version as JSON")
	return cmd
}
