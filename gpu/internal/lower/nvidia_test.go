//go:build gpu

package lower_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"handoff/gpu/internal/cudnn"
	"handoff/gpu/internal/dynlib"
	"handoff/gpu/internal/gputest"
	"handoff/gpu/internal/kernel"
	"handoff/gpu/internal/lower"
	"handoff/gpu/internal/nvrtc"
	"handoff/internal/nn/conformance"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
)

// These tests use NVIDIA's own libraries, in the ways that need no GPU.

const cudaMajor = 13

// TestMain starts the process again without the test driver on its path, since those libraries
// would load it and call what it lacks.
func TestMain(m *testing.M) {
	if os.Getenv("HANDOFF_TEST_DRIVER") != "" {
		err := errors.Join(os.Unsetenv("HANDOFF_TEST_DRIVER"), os.Unsetenv("LD_LIBRARY_PATH"))
		panic(errors.Join(err, syscall.Exec("/proc/self/exe", os.Args, os.Environ())))
	}
	m.Run()
}

// variants lists each file under every setting of the macros that it reads. Depthwise filters have
// the widths that the architectures use, and the widest that the kernels take.
func variants() []kernel.Module {
	modules := []kernel.Module{
		{File: "dense"}, {File: "rows"}, {File: "inputs"}, {File: "trial"}, {File: "update", Wide: true},
		{File: "pad", Wide: true}, {File: "elementwise"}, {File: "elementwise", Wide: true}, {File: "depthwise", Wide: true, KW: 7, StrideW: 2},
	}
	for _, m := range []kernel.Module{{}, {Wide: true}, {BF16: true}, {BF16: true, Wide: true}} {
		for _, m.File = range []string{"norm", "pool"} {
			modules = append(modules, m)
		}
		for _, m.KW = range []int{3, 5} {
			for _, m.StrideW = range []int{1, 2} {
				for _, m.File = range []string{"depthwise", "depthwise_pass"} {
					if m.File == "depthwise" || m.KW == 3 || !m.Wide {
						modules = append(modules, m)
					}
				}
			}
		}
	}
	return modules
}

func TestVariantsCoverEveryFileAndArchitecture(t *testing.T) {
	files, err := filepath.Glob(kernels + "/*.cu")
	gputest.Must(t, err)
	for _, file := range files {
		if !slices.ContainsFunc(variants(), func(m kernel.Module) bool { return m.File+".cu" == filepath.Base(file) }) {
			t.Errorf("no variant of %s is compiled", file)
		}
	}
	for _, arch := range model.Architectures() {
		step := gputest.Standard(t, arch, 128).Step
		for _, m := range lower.Modules(lowerings(t, step)...) {
			if !slices.Contains(variants(), m) {
				t.Errorf("%s uses %s, which is not compiled", arch, m)
			}
		}
	}
}

func loadNVRTC(t *testing.T, setting string) *nvrtc.Compiler {
	compiler, err := nvrtc.Load(dynlib.Path{gputest.Setting(t, setting)}, cudaMajor)
	gputest.Must(t, err)
	return compiler
}

func compile(t *testing.T, compiler *nvrtc.Compiler, m kernel.Module, capability int) (source string, image []byte, log string) {
	source, err := m.Source(os.DirFS(kernels))
	gputest.Must(t, err)
	image, log, err = compiler.Compile(m.File+".cu", source, capability, append(kernel.Options(), "--ptxas-options=-v")...)
	gputest.Must(t, err)
	return source, image, log
}

func TestNVRTCCompilesWithoutSpills(t *testing.T) {
	compiler := loadNVRTC(t, "HANDOFF_TEST_NVIDIA_LIBS")
	inRegisters := regexp.MustCompile(`properties for (\w+)\n.*\b0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads`)
	for _, capability := range []int{75, 80, 90} {
		for _, m := range variants() {
			t.Run(fmt.Sprintf("sm_%d/%s", capability, m), func(t *testing.T) {
				t.Parallel()
				source, image, log := compile(t, compiler, m, capability)
				if !strings.HasPrefix(string(image), "\x7fELF") || strings.Contains(log, "warning") {
					t.Errorf("no machine code, or a warning:\n%s", log)
				}
				unproved := kernel.Signatures(source)
				for _, match := range inRegisters.FindAllStringSubmatch(log, -1) {
					delete(unproved, match[1])
				}
				for name := range unproved {
					t.Errorf("%s uses local memory:\n%s", name, log)
				}
			})
		}
	}
}

// Hosts often have only the NVRTC of an old PyTorch, which may also be older than their card.
func TestOldNVRTCCompilesForANewerCard(t *testing.T) {
	compiler := loadNVRTC(t, "HANDOFF_TEST_OLDEST_LIBS")
	floatAtomic := regexp.MustCompile(`\b(atom|red)\.[\w.]*\.b?f\d\d`)
	narrow := regexp.MustCompile(`\b(ld|st)\.global[\w.]*\.u16`)
	for _, m := range variants() {
		if m.KW > 3 || m.StrideW > 1 || m.File == "pad" || m.BF16 != m.Wide {
			continue
		}
		_, image, _ := compile(t, compiler, m, 120)
		ptx := string(image)
		if !strings.Contains(ptx, ".target sm_90") || floatAtomic.MatchString(ptx) {
			t.Errorf("%s is not PTX for the newest known card, or has a floating-point atomic", m)
		}
		// The one narrow access allowed is batch_stats' second look at each channel's first value.
		if m.Wide && (!strings.Contains(ptx, "ld.global.nc.v4.u32") || len(narrow.FindAllString(ptx, -1)) > 1) {
			t.Errorf("%s does not move activations 16 bytes at a time", m)
		}
	}
}

// h100 describes an H100 SXM in the JSON form of cuDNN's device properties.
func h100() map[string]any {
	const kib, mib = 1 << 10, 1 << 20
	return map[string]any{
		"deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 1000 * cudaMajor,
		"cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1,
		"multiProcessorCount": 132, "smClockRateKHz": 1_980_000, "memClockRateKHz": 2_619_000,
		"totalGlobalMem": 85_000_000_000, "l2CacheSize": 50 * mib,
		"maxSharedMemoryPerBlock": 48 * kib, "maxSharedMemoryPerBlockOptin": 227 * kib, "reservedSharedMemoryPerBlock": kib,
		"maxRegistersPerSM": 64 * kib, "regsPerBlock": 64 * kib,
		"warpSize": 32, "maxCtasPerSM": 32, "maxThreadsPerSM": 2048, "maxThreadsPerBlock": 1024,
		"maxBlockSize": []int{1024, 1024, 64}, "maxGridSize": []int{1<<31 - 1, 65535, 65535},
	}
}

func describedH100(t *testing.T) *cudnn.Handle {
	runtime.LockOSThread() // for cuDNN's explanations
	t.Cleanup(runtime.UnlockOSThread)
	library, err := cudnn.Load(dynlib.Path{gputest.Setting(t, "HANDOFF_TEST_NVIDIA_LIBS")}, cudaMajor)
	gputest.Must(t, err)
	description, err := json.Marshal(h100())
	gputest.Must(t, err)
	handle, err := library.Describe(description)
	gputest.Must(t, err)
	t.Cleanup(func() { gputest.Must(t, handle.Close()) })
	return handle
}

// mustPlan checks that an engine which the tuner would try has a plan.
func mustPlan(t *testing.T, handle *cudnn.Handle, p cudnn.Problem) {
	convolution, err := handle.NewConvolution(p)
	gputest.Must(t, err)
	defer convolution.Close()
	engines, err := convolution.Engines()
	gputest.Must(t, err)
	limit := lower.NewTrial(p).ScratchLimit()
	at := slices.IndexFunc(engines, func(e cudnn.Engine) bool {
		built, err := convolution.Build(e)
		if err != nil || built.Workspace > limit {
			return false
		}
		_, err = built.Bind(handle, [3]uintptr{1 << 40, 2 << 40, 3 << 40}, 4<<40)
		return err == nil
	})
	if at < 0 {
		t.Errorf("none of %d engines has a plan for %s", len(engines), p)
	}
}

func TestCuDNNPlansEveryConvolution(t *testing.T) {
	handle := describedH100(t)
	problems := map[cudnn.Problem]bool{}
	collect := func(plan *lowered.Plan) {
		for _, bf16 := range []bool{true, false} {
			lowerWith(t, plan, bf16, func(p cudnn.Problem) lower.Way {
				for _, way := range lower.Ways(p, true) {
					if way.CuDNN {
						problems[way.Posed(p)] = true
					}
				}
				return lower.Way{}
			})
		}
	}
	for _, arch := range model.Architectures() {
		collect(gputest.Standard(t, arch, 128).Step)
	}
	architectures := len(problems)
	readPlans(t, conformance.Cases(), collect)
	for p := range problems {
		mustPlan(t, handle, p)
	}
	t.Logf("planned %d problems of the architectures and %d of the self-test", architectures, len(problems)-architectures)
}

func TestCuDNNRefusesAnImpossibleConvolution(t *testing.T) {
	window := lowered.Window{N: 8, H: 8, W: 8, C: 16, KH: 3, KW: 3, StrideH: 1, StrideW: 1}
	_, err := describedH100(t).NewConvolution(cudnn.Problem{ConvShape: lowered.ConvShape{Window: window, Filters: 16, Groups: 3}})
	if err == nil || !strings.Contains(err.Error(), "BAD_PARAM") {
		t.Errorf("got %v, want BAD_PARAM", err)
	}
}

// PyTorch's wheel holds the libraries under their short names alone, by which the loader would find
// those of another cuDNN on LD_LIBRARY_PATH first. The loader reads that only as a process starts.
func TestCuDNNKeepsToItsOwnParts(t *testing.T) {
	if os.Getenv("LD_LIBRARY_PATH") != "" && os.Getenv("HANDOFF_TEST_DECOYS") == os.Getenv("LD_LIBRARY_PATH") {
		window := lowered.Window{N: 8, H: 8, W: 8, C: 16, KH: 3, KW: 3, StrideH: 1, StrideW: 1}
		mustPlan(t, describedH100(t), cudnn.Problem{ConvShape: lowered.ConvShape{Window: window, Filters: 16, Groups: 1}, BF16: true})
		return
	}
	installed, wheel, decoys := gputest.Setting(t, "HANDOFF_TEST_NVIDIA_LIBS"), t.TempDir(), t.TempDir()
	parts, err := filepath.Glob(installed + "/libcudnn*.so.9")
	gputest.Must(t, err)
	for _, part := range parts {
		gputest.Must(t, os.Symlink(part, filepath.Join(wheel, filepath.Base(part))))
		gputest.Must(t, os.WriteFile(filepath.Join(decoys, filepath.Base(part)), nil, 0o600))
	}
	for _, name := range []string{"libcublasLt.so.13", "libnvrtc.so.13"} {
		gputest.Must(t, os.Symlink(filepath.Join(installed, name), filepath.Join(wheel, name)))
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "HANDOFF_TEST_NVIDIA_LIBS="+wheel, "LD_LIBRARY_PATH="+decoys, "HANDOFF_TEST_DECOYS="+decoys)
	if output, err := child.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestCuDNNForANewerDriverIsRefused(t *testing.T) {
	_, err := cudnn.Load(dynlib.Path{gputest.Setting(t, "HANDOFF_TEST_NVIDIA_LIBS")}, 12)
	if err == nil || !strings.Contains(err.Error(), "built for CUDA 13, and the driver supports CUDA 12") {
		t.Errorf("got %v, want the versions named", err)
	}
}
