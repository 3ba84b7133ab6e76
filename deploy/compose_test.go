//go:build integration

package deploy

import (
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"handoff/internal/cluster/testserver"
)

// service is an entry of 'docker-compose config'.
type service struct {
	Image       string
	Build       struct{ Dockerfile string }
	Entrypoint  []string
	Command     []string
	Environment variables
	Healthcheck struct{ Test []string }
	Volumes     []struct{ Target string }
	Ports       []struct {
		HostIP    string `json:"host_ip"`
		Published json.Number
		Target    json.Number
	}
}

func composeConfig(t *testing.T, envFile string) *exec.Cmd {
	command := exec.Command(testserver.Program(t, "docker-compose"), "--env-file", envFile, "--profile", "gpu", "config", "--format", "json")
	command.Dir, command.Env = root, []string{"HOME=" + t.TempDir()}
	return command
}

// makeEnv returns fresh credentials as a file, and as a shell has them after reading it.
func makeEnv(t *testing.T) (file string, env variables) {
	file, env = filepath.Join(t.TempDir(), "env"), variables{}
	output(t, "deploy/make-env.sh", file)
	for line := range strings.FieldsSeq(output(t, "env", "-i", "sh", "-c", `set -a; . "$0"; env`, file)) {
		if name, value, _ := strings.Cut(line, "="); strings.HasPrefix(name, "HANDOFF_") || strings.HasPrefix(name, "AWS_") {
			env[name] = value
		}
	}
	return file, env
}

func TestComposeNeedsEachCredential(t *testing.T) {
	file, _ := makeEnv(t)
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the credentials are not private: %v, %v", info, err)
	}
	if exec.Command("./make-env.sh", file).Run() == nil {
		t.Error("the credentials were overwritten")
	}
	text, err := os.ReadFile(file)
	must(t, err)
	for _, name := range []string{"HANDOFF_REDIS_PASSWORD", "HANDOFF_S3_SECRET", "HANDOFF_TOKEN"} {
		must(t, os.WriteFile(file, []byte(string(text)+name+"=\n"), 0o600))
		if printed, err := composeConfig(t, file).CombinedOutput(); err == nil || !strings.Contains(string(printed), name+" is missing") {
			t.Errorf("without %s: %v\n%s", name, err, printed)
		}
	}
}

func (s service) container(t *testing.T) container {
	c := container{env: variables{}}
	switch {
	case s.Build.Dockerfile != "":
		c = fromImage(t, s.Build.Dockerfile)
	case strings.Contains(s.Image, "seaweedfs"):
		c.command = []string{"weed"}
	}
	if s.Entrypoint != nil {
		c.command = s.Entrypoint
	}
	for _, word := range s.Command {
		c.command = append(c.command, strings.ReplaceAll(word, "$$", "$"))
	}
	if c.command[0] == "weed" {
		c.command = append(c.command, privatePorts(t)...)
	}
	maps.Copy(c.env, s.Environment)
	for _, volume := range s.Volumes {
		c.volumes = append(c.volumes, volume.Target)
	}
	return c
}

// privatePorts moves what SeaweedFS would keep inside its container out of others' way.
func privatePorts(t *testing.T) []string {
	sockets := t.TempDir()
	flags := []string{"-s3.port.grpc=" + freePort(t), "-s3.localSocket=" + sockets + "/s3", "-filer.localSocket=" + sockets + "/filer"}
	for _, part := range []string{"master", "volume", "filer"} {
		flags = append(flags, "-"+part+".port="+freePort(t), "-"+part+".port.grpc="+freePort(t))
	}
	return flags
}

// up starts a service, and waits until its own health check passes.
func (m *machine) up(s service) *testserver.Process {
	m.t.Helper()
	c := s.container(m.t)
	p := m.start(c)
	m.await(p, strings.Join(s.Healthcheck.Test, " ")+" passes", func() bool {
		_, err := m.exec(c, s.Healthcheck.Test[1:]...)
		return err == nil
	})
	return p
}

func TestComposeRunsASweep(t *testing.T) {
	for _, program := range []string{"redis-server", "redis-cli", "weed", "wget", "curl"} {
		testserver.Program(t, program)
	}
	file, client := makeEnv(t)
	config, err := composeConfig(t, file).Output()
	must(t, err)
	var project struct{ Services map[string]service }
	must(t, json.Unmarshal(config, &project))
	services := project.Services
	var published []string
	for _, s := range services {
		for _, port := range s.Ports {
			published = append(published, port.HostIP+":"+port.Published.String()+":"+port.Target.String())
		}
	}
	if slices.Sort(published); strings.Join(published, " ") != "127.0.0.1:6379:6379 127.0.0.1:7420:7420 127.0.0.1:8333:8333" {
		t.Errorf("the published ports are %v", published)
	}

	m := newMachine(t)
	m.up(services["redis"])
	m.checkRedis(services["redis"].container(t))
	m.up(services["s3"])
	for range 2 { // as on every 'up'
		if code := m.start(services["bucket"].container(t)).ExitCode(t); code != 0 {
			t.Fatalf("creating the bucket exited with %d", code)
		}
	}
	if _, err := m.exec(container{}, "curl", "-fs", "http://s3:8333/handoff"); err == nil {
		t.Error("the S3 server asks for no credentials")
	}
	stoppable := []*testserver.Process{m.up(services["coordinator"])}
	for _, name := range []string{"gpu-worker", "worker", "worker"} {
		stoppable = append(stoppable, m.up(services[name]))
	}
	if code, body := m.get("http://127.0.0.1:7421/metrics", client["HANDOFF_TOKEN"]); code != http.StatusOK || !strings.Contains(body, "handoff_worker_slots") {
		t.Errorf("a worker's metrics came as %d: %s", code, body)
	}
	eventually(t, "three workers are connected, one with a GPU", func() bool {
		_, body := m.get("http://127.0.0.1:7420/workers", client["HANDOFF_TOKEN"])
		return strings.Count(body, `id="worker-`) == 3 && strings.Count(body, "toy GPU") == 1
	})

	m.submit(client)
	m.checkSecrecy(client, m.pull(client), client["HANDOFF_REDIS_PASSWORD"], client["HANDOFF_S3_SECRET"])
	for _, p := range stoppable {
		if p.Signal(syscall.SIGTERM); p.ExitCode(t) != 0 {
			t.Errorf("SIGTERM gave exit code %d", p.ExitCode(t))
		}
	}
}
