// Command handoff finds out when a model should hand an input to a bigger model or to a person.
package main

import (
	"os"

	"handoff/internal/cli"
	"handoff/internal/cli/command"
	"handoff/jobs"
)

func main() {
	jobs.ServeIfRunner()
	os.Exit(command.Execute(cli.Root()))
}
