package device

import (
	"fmt"

	"github.com/spf13/cobra"

	"handoff/internal/cli/command"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/bench"
	"handoff/internal/nn/train"
)

// gpuStepsPerRound hides the wait for a GPU, which training pays only a few times a second.
const gpuStepsPerRound = 20

type benchResult struct {
	bench.Result
	Device     job.Device   `json:"device"`
	DeviceName string       `json:"device_name"`
	Kernels    string       `json:"kernels"`
	Precision  string       `json:"precision"`
	PeakGFLOPS float64      `json:"peak_gflops,omitzero"`
	Profile    []profileRow `json:"profile,omitempty"`
}

func (d Device) benchCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "bench", Short: "Time the training steps, or the inference, of an architecture", Args: cobra.NoArgs}
	var options Options
	timed := bench.Options{Steps: 1}
	if d.Class == job.CUDA {
		timed.Steps = gpuStepsPerRound
	}
	flags := cmd.Flags()
	flags.StringVar(&timed.Arch, "arch", "resnet8", "the architecture")
	flags.IntVar(&timed.Batch, "batch", 128, "images in a step")
	flags.IntVar(&timed.Rounds, "steps", 9, "timings to take the median of; on a GPU each is of 20 steps")
	flags.IntVar(&options.Threads, "threads", 0, "CPU threads (default all)")
	flags.BoolVar(&timed.Inference, "inference", false, "time the forward pass that extract and predict run")
	precision := precisionFlag(cmd)
	profiled := flags.Bool("profile", false, "show each op's share of the time and of the machine's peak")
	asJSON := command.JSONFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if timed.Batch < 1 || timed.Rounds < 1 || options.Threads < 0 {
			return fault.Inputf("--batch and --steps must be at least 1, and --threads at least 0")
		}
		if options.Precision, err = train.ResolvePrecision(*precision, d.Class); err != nil {
			return err
		}
		result, err := d.bench(cmd, options, timed, *profiled)
		if err != nil {
			return err
		}
		if *asJSON {
			return command.PrintJSON(cmd, result)
		}
		work := "training"
		if result.Inference {
			work = "inference"
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s at %d px, batch %d, %s on %s (%s, %s kernels)\n%.1f images/s, %.1f GFLOP/s, %d parameters, peak memory %d MiB\n",
			result.Arch, result.ImageSize, result.Batch, result.Precision, result.DeviceName, work, result.Kernels,
			result.ImagesPerSecond, result.GFLOPS, result.Parameters, result.PeakRSSMiB)
		return printProfile(cmd.OutOrStdout(), result.Profile, result.PeakGFLOPS)
	}
	return cmd
}

func (d Device) bench(cmd *cobra.Command, options Options, timed bench.Options, profiled bool) (r benchResult, err error) {
	r.Device, r.Kernels, r.Precision = d.Class, string(d.Class), options.Precision
	if d.Kernels != nil {
		if r.Kernels, err = d.Kernels(); err != nil {
			return r, err
		}
	}
	if r.DeviceName, err = d.Name(); err != nil {
		return r, err
	}
	timings := profile{}
	if profiled {
		options.Profile, timed.Warm = timings.add, func() { clear(timings) }
	}
	backend, err := d.Backend(cmd.Context(), options)
	if err != nil {
		return r, err
	}
	if r.Result, err = bench.Run(cmd.Context(), backend, timed); err != nil || !profiled {
		return r, err
	}
	if d.Peak != nil {
		r.PeakGFLOPS, err = d.Peak(options)
		r.PeakGFLOPS /= 1e9
	}
	r.Profile = timings.rows(timed.Rounds * timed.Steps)
	return r, err
}

func precisionFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("precision", "auto", "fp32, or on a GPU bf16, which is its default")
}
