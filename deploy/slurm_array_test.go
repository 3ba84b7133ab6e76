//go:build integration && linux

package deploy

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/cluster"
	"handoff/internal/cluster/testserver"
	"handoff/internal/cluster/toy"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
)

// isolated runs the test again in namespaces of its own, and reports whether this is that run.
// Slurm's daemons listen on every address, and start processes that outlive them.
func isolated(t *testing.T) bool {
	const marker = "HANDOFF_TEST_ISOLATED"
	if os.Getenv(marker) != "" {
		return true
	}
	if os.Geteuid() != 0 && os.Getenv("HANDOFF_CI") != "1" {
		t.Skip("Slurm's daemons need root")
	}
	// Without a second address, getaddrinfo takes the machine to have no IPv4. The shell stays, to reap orphans.
	const script = `ip link set lo up; ip addr add 127.0.0.2/8 dev lo; "$@"; exit`
	testserver.Program(t, "ip")
	command := exec.CommandContext(t.Context(), testserver.Program(t, "unshare"), "--net", "--pid", "--mount-proc", "--kill-child",
		"sh", "-ec", script, "sh", os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	command.Env = append(os.Environ(), marker+"=1")
	if printed, err := command.CombinedOutput(); err != nil || !bytes.Contains(printed, []byte("--- PASS: "+t.Name())) {
		t.Fatalf("%v\n%s", err, printed)
	}
	return false
}

// slurmConfig describes a node with room for two tasks of the script, whatever this machine has.
const slurmConfig = `ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=DIR/munge,cred_expire=10
StateSaveLocation=DIR
SlurmdSpoolDir=DIR
SlurmctldPidFile=DIR/slurmctld.pid
SlurmdPidFile=DIR/slurmd.pid
MailProg=/bin/true
MessageTimeout=60
MpiDefault=none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=localhost CPUs=16 RealMemory=65536 Gres=gpu:2
PartitionName=all Nodes=localhost Default=YES
`

// startSlurm starts a cluster of one node, whose two GPUs are only names.
func startSlurm(t *testing.T) {
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	for name, text := range (variables{"slurm.conf": slurmConfig, "gres.conf": "Name=gpu File=DIR/gpu[0-1]\n", "key": rand.Text() + rand.Text()}) {
		must(t, os.WriteFile(in(name), []byte(strings.ReplaceAll(text, "DIR", dir)), 0o600))
	}
	must(t, os.Symlink("/dev/null", in("gpu0")))
	must(t, os.Symlink("/dev/zero", in("gpu1")))
	t.Setenv("SLURM_CONF", in("slurm.conf"))
	testserver.Start(t, nil, "munged", "--foreground", "--force",
		"--key-file", in("key"), "--socket", in("munge"), "--pid-file", in("munged.pid"), "--seed-file", in("seed"))
	eventually(t, "munged is up", func() bool { return exec.Command("munge", "--no-input", "--socket", in("munge")).Run() == nil })
	testserver.Start(t, nil, "slurmctld", "-D")
	testserver.Start(t, nil, "slurmd", "-D", "-N", "localhost")
	eventually(t, "the node is idle", func() bool {
		state, _ := exec.Command("sinfo", "--noheader", "--format=%T").Output()
		return string(state) == "idle\n"
	})
}

// describeTask returns the fields of 'scontrol show job'.
func describeTask(t *testing.T, id string) variables {
	fields := variables{}
	for field := range strings.FieldsSeq(output(t, "scontrol", "show", "job", id)) {
		name, value, _ := strings.Cut(field, "=")
		fields[name] = value
	}
	return fields
}

func TestSlurmArrayRequeuesOnlyTheTaskNearItsLimit(t *testing.T) {
	for _, program := range []string{"munged", "slurmctld", "slurmd", "sbatch", "redis-server"} {
		testserver.Program(t, program)
	}
	if !isolated(t) {
		return
	}
	startSlurm(t)
	m, dir := newMachine(t), t.TempDir()
	options := cluster.Options{Store: filepath.Join(dir, "store"), Redis: testserver.StartRedis(t).URL()}
	m.ports["6379"] = strings.TrimPrefix(options.Redis, "redis://127.0.0.1:")
	c, err := cluster.Open(t.Context(), options)
	must(t, err)
	defer c.Close()
	spec := toy.Spec{Steps: 10, Trace: filepath.Join(dir, "trace"), Until: filepath.Join(dir, "gate")}
	var b job.Builder
	for _, spec.Name = range []string{"one", "another"} {
		b.Add(spec.Name, spec, job.CUDA, nil)
	}
	sweep, err := c.Submit(t.Context(), b.Graph())
	must(t, err)

	// With one slot each, neither task can take the other's job.
	array, err := m.exec(container{env: variables{"HANDOFF_STORE": options.Store, "HANDOFF_REDIS": options.Redis, "SLURM_CONF": os.Getenv("SLURM_CONF")}},
		"sbatch", "--parsable", "--array=1-2", "--gpus-per-node=1", "--output", filepath.Join(dir, "log"),
		"slurm/worker.sbatch", sweep, "--gpu-slots=1", "--claim-life=1m")
	must(t, err)
	defer func() {
		if log, _ := os.ReadFile(filepath.Join(dir, "log")); t.Failed() {
			t.Logf("the tasks printed:\n%s", log)
		}
	}()
	array = strings.TrimSpace(array)
	other, last := array+"_1", array+"_2"
	eventually(t, "both jobs are half-way", func() bool { return len(events(spec, "waiting")) == 2 })
	if id := describeTask(t, last)["JobId"]; id != array {
		t.Fatalf("the last task is job %s; the test is of the one that shares the ID %s with its array", id, array)
	}
	if started := events(spec, "start"); started[0].GPU == started[1].GPU {
		t.Errorf("both tasks use GPU %s", started[0].GPU)
	}

	output(t, "scontrol", "update", "JobId="+last, "EndTime=now+100") // Slurm looks at the limits every 30 s
	eventually(t, "the task is requeued", func() bool { return describeTask(t, last)["Restarts"] == "1" })
	output(t, "scontrol", "update", "JobId="+last, "TimeLimit=60")
	eventually(t, "its job is back", func() bool { return len(events(spec, "waiting")) >= 3 })
	must(t, os.WriteFile(spec.Until, nil, 0o600))
	eventually(t, "the array has ended", func() bool { return output(t, "squeue", "--noheader") == "" })

	for id, restarts := range (variables{other: "0", last: "1"}) {
		if task := describeTask(t, id); task["JobState"] != "COMPLETED" || task["Restarts"] != restarts {
			t.Errorf("task %s is %s after %s restarts", id, task["JobState"], task["Restarts"])
		}
	}
	started := events(spec, "start")
	if !slices.Equal(steps(started), []int{0, 0, 5}) {
		t.Fatalf("the attempts began at the steps %v", steps(started))
	}
	for _, node := range b.Graph().Nodes {
		want := []ledger.Outcome{ledger.Done}
		if node.Label == started[2].Name {
			want = []ledger.Outcome{ledger.Returned, ledger.Done}
		}
		if got := outcomes(t, c, node.Key); !slices.Equal(got, want) {
			t.Errorf("the attempts at %s ended as %v", node.Label, got)
		}
		checkToy(t, c.Ledger(), node, spec.Steps)
	}
}

// checkToy works out what a toy without inputs must give.
func checkToy(t *testing.T, l *ledger.Ledger, node job.Node, steps int) {
	want := sha256.Sum256([]byte(node.Label))
	for range steps {
		want = sha256.Sum256(want[:])
	}
	manifest, err := l.Result(t.Context(), node.Key)
	must(t, err)
	if got, err := l.ReadFile(t.Context(), manifest, toy.File); err != nil || !bytes.Equal(got, want[:]) {
		t.Errorf("%s gave %x (%v), want %x", node.Label, got, err, want)
	}
}
