package doctor

import (
	"fmt"
	"os/exec"
)

// mostGPUs ends the search on a runner that accepts any number.
const mostGPUs = 16

// GPUs checks the named GPUs with try, which starts a runner on one. With none named it counts those that work.
func GPUs(named []int, try func(index int) error) []Finding {
	const advice = "see 'When something fails' in docs/gpu.md"
	var findings []Finding
	for _, index := range named {
		finding := found("GPU", "GPU %d works; 'handoff selftest --device cuda' checks its results", index)
		if err := try(index); err != nil {
			finding = failed("GPU", err, advice)
		}
		findings = append(findings, finding)
	}
	if len(named) > 0 {
		return findings
	}
	var working []int
	var err error
	for index := 0; index < mostGPUs && err == nil; index++ {
		if err = try(index); err == nil {
			working = append(working, index)
		}
	}
	if len(working) > 0 {
		return GPUs(working, func(int) error { return nil })
	}
	if _, noDriver := exec.LookPath("nvidia-smi"); noDriver != nil {
		return []Finding{found("GPU", "none was found, so jobs here run on the CPU")}
	}
	return []Finding{{Check: "GPU", Verdict: Warning, Detail: fmt.Sprint("there is an NVIDIA driver, but ", err), Advice: advice}}
}
