package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/alicebob/miniredis/v2"

	"handoff/internal/cli"
	"handoff/internal/cluster/testserver"
	"handoff/internal/dataset/datatest"
	"handoff/internal/format/npy"
	"handoff/internal/nn/cpu/kernel"
	"handoff/internal/pipeline/config"
)

// A shell runs each handoff command in the manual's blocks, in a folder that has what the page takes for granted.
// Only sweeps of shipped configs, which train for up to hours, are planned instead. The tutorial has its own test.
func TestManualsCommandsRun(t *testing.T) {
	t.Setenv("HANDOFF_TOKEN", strings.Repeat("t", 32)) // without it, --listen does not parse
	pages, _ := manual(t)
	delete(pages, "../../docs/tutorial.md")
	used := map[string]bool{}
	for path, text := range pages {
		for i, block := range regexp.MustCompile("(?s)```(sh|console|)\n(.*?)```|```\\w+\n.*?```").FindAllStringSubmatch(text, -1) {
			lines := strings.Split(strings.ReplaceAll(block[2], "\\\n", ""), "\n")
			if !slices.ContainsFunc(lines, commandLine.MatchString) {
				continue
			}
			prepare := func(*reader) {}
			for phrase, scene := range scenes() {
				if strings.Contains(block[2], phrase) {
					prepare, used[phrase] = scene, true
				}
			}
			for _, line := range lines {
				checkUsage(t, path, line)
			}
			t.Run(fmt.Sprintf("%s/%d", filepath.Base(path), i), func(t *testing.T) {
				r := newReader(t)
				prepare(r)
				r.follow(lines, block[1] == "console")
			})
		}
	}
	if len(used) != len(scenes()) {
		t.Errorf("of %d scenes, only these are in the manual: %v", len(scenes()), used)
	}
}

// commandLine finds a handoff command, and splits the line before and after its arguments.
var commandLine = regexp.MustCompile(`^(?:\$ )?((?:[A-Z_]+=\S+ )*|\w+=\$\(|echo '.*' \| )(?:bin/|go run \./cmd/)?handoff ((?:'[^']*'|[^#|<>&;()'])*)(.*)`)

// words splits arguments as a shell would, but for variables.
func words(t testing.TB, arguments string) []string {
	split, err := exec.CommandContext(t.Context(), "/bin/sh", "-fc", `printf '%s\n' `+strings.ReplaceAll(arguments, "$", "")).Output()
	testserver.Must(t, err)
	return strings.Split(strings.TrimSpace(string(split)), "\n")
}

// checkUsage parses a command as it is written, with the flags that running it here replaces or leaves out.
func checkUsage(t *testing.T, path, line string) {
	if parts := commandLine.FindStringSubmatch(line); parts != nil {
		cmd, args, unknown := cli.Root().Find(words(t, parts[2]))
		if err := cmp.Or(unknown, cmd.ParseFlags(args), cmd.ValidateArgs(cmd.Flags().Args())); err != nil {
			t.Errorf("%s: %s: %v", path, line, err)
		}
	}
}

// reader is a user who types what the manual shows.
type reader struct {
	*user
	standIns []string // pairs of what the manual says, and what is typed in its place
}

func newReader(t *testing.T) *reader {
	r, bin := &reader{user: newUser(t)}, t.TempDir()
	self, err := os.Executable()
	testserver.Must(t, cmp.Or(err, os.Symlink(self, filepath.Join(bin, "handoff"))))
	r.env = append(r.env, "PATH="+bin)
	// There is no GPU, nothing listens beyond loopback, and nobody reads the timings.
	r.standIns = []string{
		"--device cuda", "--device cpu", "--gpus 0,1", "", "--listen :7420", "--listen 127.0.0.1:0",
		"handoff bench", "handoff bench --steps 1", "--batch 32", "--batch 2", "--batch 16", "--batch 2",
		"handoff selftest", "handoff selftest --cases ^conv/3x3-odd",
	}
	for _, set := range kernel.Sets() {
		if !slices.Contains(kernel.Supported(), set) {
			r.standIns = append(r.standIns, "HANDOFF_KERNELS="+string(set)+" ", "")
		}
	}
	return r
}

// follow types a block's handoff commands. In a transcript, the other lines must be what they print.
func (r *reader) follow(lines []string, isTranscript bool) {
	var printed string
	for _, line := range lines {
		parts := commandLine.FindStringSubmatch(line)
		if parts == nil {
			if isTranscript {
				contains(r.t, printed, line)
			}
			continue
		}
		before, args, after := parts[1], parts[2], parts[3]
		given := words(r.t, args)
		if _, unknown := config.Shipped(filepath.Base(given[min(1, len(given)-1)])); given[0] == "run" && unknown == nil {
			args = "plan" + regexp.MustCompile(`^run|--out \S+`).ReplaceAllString(args, "")
		}
		typed := strings.NewReplacer(r.standIns...).Replace(before + "handoff " + args + after)
		switch variable, isAssigned := strings.CutSuffix(before, "=$("); {
		case given[0] == "coordinator" || given[0] == "worker":
			r.serve(typed)
		case isAssigned:
			r.env = append(r.env, variable+"="+r.shell(typed+"\nprintf %s \"$"+variable+"\""))
		default:
			printed = r.shell(typed)
		}
	}
}

func (r *reader) sh(script string) *exec.Cmd {
	cmd := exec.CommandContext(r.t.Context(), "/bin/sh", "-ec", script)
	cmd.Dir, cmd.Env = r.dir, r.env
	return cmd
}

func (r *reader) shell(script string) (stdout string) {
	r.t.Helper()
	var stderr strings.Builder
	cmd := r.sh(script)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("%s: %v\n%s%s", script, err, output, &stderr)
	}
	return string(output)
}

// serve starts a coordinator or a worker, which must come up, and end with 0 when it is told to.
func (r *reader) serve(line string) {
	log, err := os.CreateTemp(r.dir, "log")
	testserver.Must(r.t, err)
	defer log.Close()
	cmd := r.sh("exec " + line)
	cmd.Stderr, cmd.Cancel = log, func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	testserver.Must(r.t, cmd.Start())
	r.t.Cleanup(func() {
		if _ = cmd.Wait(); !cmd.ProcessState.Success() {
			r.t.Errorf("%s: %v\n%s", line, cmd.ProcessState, r.read(filepath.Base(log.Name())))
		}
	})
	testserver.Eventually(r.t, line+" is up", func() bool {
		return regexp.MustCompile("coordinating|taking jobs|handoff: ").MatchString(r.read(filepath.Base(log.Name())))
	})
}

const smallSweep = ownData + "}\n" + ownModels + "cascade: {models: [small, large], rules: [confidence, entropy], targets: [{max_deferral: 0.2}]}\n"

// scenes holds what a block takes for granted, by a phrase that is in it.
func scenes() map[string]func(*reader) {
	return map[string]func(*reader){
		"configs/quickstart.yaml": func(r *reader) {
			testserver.Must(r.t, os.CopyFS(filepath.Join(r.dir, "configs"), os.DirFS("../../configs")))
		},
		"--models mini,big":         func(r *reader) { r.save("calls.csv", datatest.Calls(1, 2000, "mini", "big")) },
		"--labels labels.npy":       func(r *reader) { r.savePredictions("small", "large") },
		"id=$(handoff submit":       func(r *reader) { r.useServers(); r.write("sweep.yaml", smallSweep) },
		"sweep=$(handoff submit":    func(r *reader) { r.useServers(); r.write("sweep.yaml", smallSweep) },
		"--store s3://BUCKET":       (*reader).useServers,
		"handoff submit quickstart": (*reader).startCompose,
		"handoff pull SWEEP":        func(r *reader) { r.finish("SWEEP", smallSweep) },
		"handoff report first": func(r *reader) {
			r.finish("SWEEP", smallSweep)
			r.finish("first", smallSweep)
			r.finish("second", smallSweep)
		},
		"handoff unpack SWEEP": (*reader).runOwnCode,
		"--format onnx":        func(r *reader) { r.finish("my-sweep", smallSweep) },
		"cascade.zip calls.jsonl": func(r *reader) {
			r.save("calls.jsonl", datatest.Calls(1, 2000, "mini", "medium", "big"))
			r.shell("handoff compare --name my-sweep --log calls.jsonl --models mini,medium,big --target min_accuracy=0.9")
		},
		"--stage medium": func(r *reader) {
			r.savePredictions("small-probs", "medium-probs", "large-probs")
			r.shell("handoff compare --labels labels.npy small-probs.npy medium-probs.npy large-probs.npy --names small,medium,large " +
				"--rules confidence --target max_deferral=0.5\nhandoff export compare --out cascade.zip")
		},
		`"id": "q7"`: func(r *reader) {
			r.save("calls.csv", datatest.Calls(1, 400, "small", "large").With("large.answer", func(int, any) any { return "B" }))
			r.shell("handoff compare --log calls.csv --models small,large\nhandoff export compare --method confidence --confidence=-1 --out cascade.zip")
		},
		"--answers decisions.csv": (*reader).exportCombination,
	}
}

// useServers stands in for the reader's own Redis and S3.
func (r *reader) useServers() {
	redis, store := "redis://"+miniredis.RunT(r.t).Addr(), "s3://"+testserver.Bucket
	r.env = append(append(r.env, testserver.FakeS3(r.t, nil).Env()...), "HANDOFF_REDIS="+redis, "HANDOFF_STORE="+store)
	r.standIns = append(r.standIns, "redis://HOST", redis, "s3://BUCKET", store)
}

// startCompose starts what docker compose would. A file takes the place of the shipped config, to be quick.
func (r *reader) startCompose() {
	r.useServers()
	r.write("quickstart", strings.Replace(smallSweep, "name: own", "name: quickstart", 1))
	r.serve("handoff coordinator --listen off")
	r.serve("handoff worker")
}

// finish runs a sweep under a name.
func (r *reader) finish(name, text string) {
	r.write("earlier.yaml", text)
	r.run(0, "run", "earlier.yaml", "--set", "name="+name, "--out", "earlier")
}

// savePredictions writes labels.npy, and the probabilities of models that are each better than the one before.
func (r *reader) savePredictions(names ...string) {
	const rows = 600
	labels := make([]int64, rows)
	for row := range labels {
		labels[row] = int64(row % 2)
	}
	r.write("labels.npy", string(npy.Encode([]int{rows}, labels)))
	for m, name := range names {
		var probabilities []float64
		for row, label := range labels {
			p := make([]float64, 2)
			p[label] = 0.35 + 0.1*float64(m) + 0.4*float64(row%101)/100
			p[1-label] = 1 - p[label]
			probabilities = append(probabilities, p...)
		}
		r.write(name+".npy", string(npy.Encode([]int{rows, 2}, probabilities)))
	}
}

// runOwnCode leaves a sweep whose command has failed, as one that needs debugging has.
func (r *reader) runOwnCode() {
	r.write("own.yaml", ownData+"}\n"+ownModels+"  mine: {command: [/bin/sh, -c, exit 1], params: {lr: 1}}\n"+
		"cascade: {models: [small, mine], rules: confidence}\nsweep: {models.mine.params.lr: [0.001, 0.0003]}\n")
	r.run(3, "run", "own.yaml", "--set", "name=SWEEP")
}

func (r *reader) exportCombination() {
	cases := "x,label\n"
	for row := range 400 {
		cases += fmt.Sprintf("%d,%s\n", row%50+row%7*3, []string{"well", "ill"}[row%50/25])
	}
	r.write("cases.csv", cases)
	r.finish("my-sweep", `data: {source: csv, path: cases.csv, label: label, test_size: 100, holdout: 100}
models: {net: {arch: mlp, hidden: [4], train: {epochs: 2}}}
expert: {kind: classes, first: 1}
cascade: {models: [net, expert], rules: [combine]}
`)
	r.shell("handoff export my-sweep --method combine --confidence 0.7 --out cascade.zip")
}
