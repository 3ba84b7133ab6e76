//go:build integration

// The tests here need no container engine. They take the commands, variables and probes out of the
// files that one would be given, and run them as plain processes on loopback. Slurm and the API
// server of Kubernetes are real.
package deploy

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"handoff/internal/cluster/testserver"
	"handoff/internal/cluster/toy"
)

var must, eventually = testserver.Must, testserver.Eventually

// binVariable names the folder that the tests build into. They share it, so the binary is linked once.
const binVariable = "HANDOFF_TEST_BIN"

func TestMain(m *testing.M) {
	toy.ServeIfRunner() // a worker that is given this binary as its CUDA runner finds a toy GPU
	if os.Getenv(binVariable) == "" {
		bin, err := os.MkdirTemp("", "handoff-bin-")
		if err := errors.Join(err, os.Setenv(binVariable, bin)); err != nil {
			panic(err)
		}
		defer os.RemoveAll(bin)
	}
	m.Run()
}

const root = ".."

const sweep = `
name: small
seeds: [0, 1]
device: cpu
data: {source: glyphs, glyphs: {train: 600, test: 200}, holdout: 200}
train: {epochs: 2, batch_size: 50, lr: 0.03}
models:
  small: {arch: linear}
  large: {arch: mlp, hidden: [32]}
cascade: {models: [small, large], rules: [confidence, entropy]}
`

// output runs a command in the repository's root, and returns what it prints.
func output(t *testing.T, name string, args ...string) string {
	t.Helper()
	command := exec.Command(name, args...)
	command.Dir = root
	printed, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("%s %v: %v\n%s", name, args, err, exit.Stderr)
	}
	must(t, err)
	return string(printed)
}

type variables = map[string]string

// container is what an engine would start.
type container struct {
	command []string
	env     variables
	volumes []string
}

// machine stands in for an engine.
type machine struct {
	t         *testing.T
	bin       string            // what the CPU image has in /usr/local/bin
	ports     map[string]string // on loopback, by the port that the files name
	folders   map[string]string // for the volumes of the container that was started last
	processes []*testserver.Process
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, bin: buildImage(t), ports: map[string]string{}}
	for _, port := range []string{"6379", "8333", "7420"} {
		m.ports[port] = freePort(t)
	}
	return m
}

func freePort(t *testing.T) string {
	_, port, err := net.SplitHostPort(testserver.FreeAddress(t))
	must(t, err)
	return port
}

// local turns the hosts, ports and volumes in a container's text into those of this machine.
func (m *machine) local(text string) string {
	text = regexp.MustCompile(`//(redis|s3|coordinator\.handoff\.svc):`).ReplaceAllString(text, "//127.0.0.1:")
	text = strings.ReplaceAll(text, "0.0.0.0", "127.0.0.1")
	text = regexp.MustCompile(`\b(6379|8333|7420|7421)\b`).ReplaceAllStringFunc(text, func(port string) string { return m.ports[port] })
	for _, url := range regexp.MustCompile(`(https?|rediss?)://[^/\s]+`).FindAllString(text, -1) {
		if !slices.ContainsFunc(slices.Collect(maps.Values(m.ports)), func(port string) bool { return strings.HasSuffix(url, "//127.0.0.1:"+port) }) {
			m.t.Fatalf("%s is no server of this test", url)
		}
	}
	for volume, folder := range m.folders {
		if text == volume || strings.HasSuffix(text, "="+volume) {
			return strings.TrimSuffix(text, volume) + folder
		}
	}
	return text
}

// arguments returns those with which env runs a command in a container's variables, and no others.
func (m *machine) arguments(c container, command []string) []string {
	args := []string{"-i", "PATH=" + m.bin + ":" + os.Getenv("PATH"), "HOME=" + m.bin, "HANDOFF_CUDA_RUNNER=" + os.Args[0]}
	for name, value := range c.env {
		args = append(args, name+"="+m.local(value))
	}
	for _, word := range command {
		args = append(args, m.local(word))
	}
	return args
}

// start gives a container empty volumes, and a worker a port of its own.
func (m *machine) start(c container) *testserver.Process {
	if strings.Contains(strings.Join(c.command, " "), ":7421") {
		m.ports["7421"] = freePort(m.t)
	}
	m.folders = map[string]string{}
	for _, volume := range c.volumes {
		m.folders[volume] = m.t.TempDir()
	}
	p := testserver.Start(m.t, nil, "env", m.arguments(c, c.command)...)
	m.processes = append(m.processes, p)
	return p
}

// exec runs a command beside the container that was started last.
func (m *machine) exec(c container, command ...string) (string, error) {
	printed, err := exec.Command("env", m.arguments(c, command)...).Output()
	return string(printed), err
}

// await waits for a probe of a running process to pass.
func (m *machine) await(p *testserver.Process, what string, probe func() bool) {
	m.t.Helper()
	eventually(m.t, what, func() bool {
		if p.Exited() {
			m.t.Fatalf("the process exited before %s", what)
		}
		return probe()
	})
}

// handoff runs a command as a user would, and returns what it prints on stdout and stderr.
func (m *machine) handoff(env variables, args ...string) string {
	m.t.Helper()
	p := m.start(container{command: append([]string{"handoff"}, args...), env: env})
	if code := p.ExitCode(m.t); code != 0 {
		m.t.Fatalf("handoff %v exited with %d", args, code)
	}
	return p.Output()
}

func (m *machine) submit(env variables) {
	m.t.Helper()
	config := filepath.Join(m.t.TempDir(), "sweep.yaml")
	must(m.t, os.WriteFile(config, []byte(sweep), 0o600))
	m.handoff(env, "submit", config)
}

// pull waits for the sweep, and returns the folder with its results.
func (m *machine) pull(env variables) string {
	m.t.Helper()
	out := m.t.TempDir()
	m.handoff(env, "wait", "small")
	m.handoff(env, "pull", "small", "--out", out)
	curves, err := os.ReadFile(filepath.Join(out, "curves.csv"))
	must(m.t, err)
	// Two seeds of two rules at 101 rates, and the header.
	if lines := bytes.Count(curves, []byte("\n")); lines != 2*2*101+1 {
		m.t.Errorf("curves.csv has %d lines", lines)
	}
	return out
}

// get answers with code 0 while nothing listens.
func (m *machine) get(url, token string) (code int, body string) {
	request, err := http.NewRequest(http.MethodGet, m.local(url), nil)
	must(m.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, ""
	}
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	must(m.t, err)
	return answer.StatusCode, string(text)
}

// crawl returns every page, log and file to which the dashboard's links lead, by path.
func (m *machine) crawl(token string) map[string]string {
	pages := map[string]string{}
	links := regexp.MustCompile(`(?:href|src)="(/[^"]*)"`)
	for paths := []string{"/", "/metrics", "/demand"}; len(paths) > 0; paths = paths[1:] {
		if _, seen := pages[paths[0]]; seen {
			continue
		}
		code, body := m.get("http://127.0.0.1:7420"+paths[0], token)
		if code != http.StatusOK {
			m.t.Errorf("%s answered %d: %s", paths[0], code, body)
		}
		pages[paths[0]] = body
		for _, link := range links.FindAllStringSubmatch(body, -1) {
			paths = append(paths, link[1])
		}
	}
	return pages
}

// checkSecrecy looks for secrets in the dashboard, in pulled results, in the jobs' logs and in all
// that any process has printed.
func (m *machine) checkSecrecy(client variables, out string, secrets ...string) {
	m.t.Helper()
	token := client["HANDOFF_TOKEN"]
	if code, _ := m.get("http://127.0.0.1:7420/", "wrong"); code != http.StatusUnauthorized {
		m.t.Errorf("without the token the dashboard answered %d", code)
	}
	for _, args := range [][]string{{"logs", "small"}, {"status", "small", "--jobs", "--json"}, {"worker", "--help"}} {
		m.handoff(client, args...)
	}
	texts := m.crawl(token)
	must(m.t, fs.WalkDir(os.DirFS(out), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(out, name))
		texts[name] = string(content)
		return err
	}))
	for _, p := range m.processes {
		texts["the output of the processes"] += p.Output()
	}
	places := strings.Join(slices.Collect(maps.Keys(texts)), "\n")
	for _, want := range []string{"provenance.json", "/logs/1", "/files/figures/", "/workers", "/config"} {
		if !strings.Contains(places, want) {
			m.t.Errorf("%s was not searched", want)
		}
	}
	for place, text := range texts {
		for _, secret := range append(secrets, token) {
			if strings.Contains(text, secret) {
				m.t.Errorf("%s holds the secret %q", place, secret)
			}
		}
	}
}

// checkRedis asks the container that was started last how it is set up.
func (m *machine) checkRedis(c container) {
	m.t.Helper()
	for setting, want := range (variables{"appendonly": "yes", "maxmemory-policy": "noeviction"}) {
		if got, err := m.exec(c, "redis-cli", "-p", "6379", "config", "get", setting); err != nil || got != setting+"\n"+want+"\n" {
			m.t.Errorf("Redis has %q (%v), want %s", got, err, want)
		}
	}
	if _, err := m.exec(container{}, "redis-cli", "-e", "-p", "6379", "ping"); err == nil {
		m.t.Error("Redis asks for no password")
	}
}
