//go:build integration

package deploy

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"handoff/internal/cluster/testserver"
)

// resource is the fields of any kind that decide what runs. An API server checks them all.
type resource struct {
	Kind     string
	Metadata struct{ Name string }
	Data     variables
	Spec     struct {
		Selector map[string]any
		Ports    []struct {
			Port       int
			TargetPort string
		}
		Template struct {
			Metadata struct{ Labels map[string]any }
			Spec     struct {
				TerminationGracePeriodSeconds int
				Containers                    []podContainer
			}
		}
		ScaleTargetRef  reference
		SecretTargetRef []reference
		Triggers        []struct {
			AuthenticationRef reference
			Metadata          variables
		}
	}
}

type reference struct{ Name, Key string }

type podContainer struct {
	Image         string
	Command, Args []string
	EnvFrom       []struct{ ConfigMapRef, SecretRef reference }
	Env           []struct {
		Name      string
		ValueFrom struct{ SecretKeyRef reference }
	}
	Ports []struct {
		Name          string
		ContainerPort int
	}
	VolumeMounts                                []struct{ MountPath string }
	Resources                                   struct{ Limits map[string]any }
	StartupProbe, ReadinessProbe, LivenessProbe probe
}

type probe struct {
	HTTPGet struct{ Path, Port string }
	Exec    struct{ Command []string }
}

func (c podContainer) port(name string) int {
	for _, port := range c.Ports {
		if port.Name == name {
			return port.ContainerPort
		}
	}
	return 0
}

// namespace is the resources of deploy/kubernetes/autoscaled, by kind and name.
type namespace map[string]resource

func kustomize(t *testing.T) namespace {
	n := namespace{}
	manifests := output(t, testserver.Program(t, "kubectl"), "kustomize", "deploy/kubernetes/autoscaled")
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		data, err := yaml.YAMLToJSON([]byte(document))
		must(t, err)
		var r resource
		must(t, json.Unmarshal(data, &r))
		n[r.Kind+"/"+r.Metadata.Name] = r
	}
	return n
}

func (n namespace) pod(workload string) podContainer {
	return n[workload].Spec.Template.Spec.Containers[0]
}

func (n namespace) secret(ref reference) string { return n["Secret/"+ref.Name].Data[ref.Key] }

func (n namespace) container(t *testing.T, workload string) container {
	pod := n.pod(workload)
	c := container{command: pod.Command, env: variables{}}
	if dockerfile, ours := (variables{"cpu": "deploy/Dockerfile", "cuda": "deploy/Dockerfile.cuda"})[strings.Split(pod.Image, ":")[1]]; ours {
		c = fromImage(t, dockerfile)
	}
	for _, from := range pod.EnvFrom {
		maps.Copy(c.env, n["ConfigMap/"+from.ConfigMapRef.Name].Data)
		maps.Copy(c.env, n["Secret/"+from.SecretRef.Name].Data)
	}
	c.command = slices.Concat(c.command, pod.Args)
	for _, variable := range pod.Env {
		c.env[variable.Name] = n.secret(variable.ValueFrom.SecretKeyRef)
		for i, word := range c.command {
			c.command[i] = strings.ReplaceAll(word, "$("+variable.Name+")", c.env[variable.Name])
		}
	}
	for _, mount := range pod.VolumeMounts {
		c.volumes = append(c.volumes, mount.MountPath)
	}
	return c
}

// schedule starts a workload's pod, and waits until its probes pass.
func (m *machine) schedule(n namespace, workload string) *testserver.Process {
	m.t.Helper()
	pod, c := n.pod(workload), n.container(m.t, workload)
	p := m.start(c)
	m.await(p, workload+" is ready", func() bool {
		return m.passes(c, pod, pod.StartupProbe) && m.passes(c, pod, pod.ReadinessProbe) && m.passes(c, pod, pod.LivenessProbe)
	})
	return p
}

func (m *machine) passes(c container, pod podContainer, p probe) bool {
	switch {
	case p.Exec.Command != nil:
		_, err := m.exec(c, p.Exec.Command...)
		return err == nil
	case p.HTTPGet.Path != "":
		code, _ := m.get(fmt.Sprintf("http://127.0.0.1:%d%s", pod.port(p.HTTPGet.Port), p.HTTPGet.Path), "")
		return code == http.StatusOK
	}
	return true
}

// demand reads the metric of a ScaledObject as KEDA would.
func (m *machine) demand(n namespace, name string) int {
	m.t.Helper()
	trigger := n["ScaledObject/"+name].Spec.Triggers[0]
	token := n.secret(n["TriggerAuthentication/"+trigger.AuthenticationRef.Name].Spec.SecretTargetRef[0])
	code, body := m.get(trigger.Metadata["url"], token)
	var values map[string]*int
	if json.Unmarshal([]byte(body), &values) != nil || values[trigger.Metadata["valueLocation"]] == nil {
		m.t.Fatalf("the trigger of %s got %d: %s", name, code, body)
	}
	return *values[trigger.Metadata["valueLocation"]]
}

func TestKubernetesResourcesFitTogether(t *testing.T) {
	n := kustomize(t)
	for name, workload := range (variables{"Service/redis": "StatefulSet/redis", "Service/coordinator": "Deployment/coordinator"}) {
		service := n[name].Spec
		if !maps.Equal(service.Selector, n[workload].Spec.Template.Metadata.Labels) || n.pod(workload).port(service.Ports[0].TargetPort) != service.Ports[0].Port {
			t.Errorf("%s does not lead to the same port of %s", name, workload)
		}
	}
	const longestDrain = 28
	for name, slots := range (variables{"cpu-worker": "--slots=", "gpu-worker": "--gpu-slots="}) {
		scaled := n["ScaledObject/"+name].Spec
		workload := "Deployment/" + scaled.ScaleTargetRef.Name
		pod := n.pod(workload)
		if want := slots + scaled.Triggers[0].Metadata["targetValue"]; !slices.Contains(pod.Args, want) {
			t.Errorf("KEDA counts on %s, and %s has %v", want, workload, pod.Args)
		}
		if grace := n[workload].Spec.Template.Spec.TerminationGracePeriodSeconds; grace <= longestDrain {
			t.Errorf("%s has %d s to drain", workload, grace)
		}
		if (pod.Resources.Limits["nvidia.com/gpu"] == 1.0) != slices.Contains(pod.Args, "--gpus=0") {
			t.Errorf("%s has the limits %v for %v", workload, pod.Resources.Limits, pod.Args)
		}
	}
}

func TestKubernetesRunsASweep(t *testing.T) {
	testserver.Program(t, "redis-server")
	n, s3, m := kustomize(t), testserver.MinIO(t), newMachine(t)
	// What the manual has the user do: create the secret, and name the S3 server.
	secret := variables{
		"AWS_ACCESS_KEY_ID": testserver.AccessKey, "AWS_SECRET_ACCESS_KEY": testserver.SecretKey,
		"HANDOFF_REDIS_PASSWORD": rand.Text(), "HANDOFF_TOKEN": rand.Text(),
	}
	n["Secret/handoff"] = resource{Data: secret}
	client := n["ConfigMap/"+n.pod("Deployment/coordinator").EnvFrom[0].ConfigMapRef.Name].Data
	client["AWS_ENDPOINT_URL"], m.ports["8333"] = "http://s3:8333", strings.TrimPrefix(s3.URL, "http://127.0.0.1:")
	client = maps.Clone(client)
	maps.Copy(client, secret)

	redis := m.schedule(n, "StatefulSet/redis")
	m.checkRedis(n.container(t, "StatefulSet/redis"))
	m.schedule(n, "Deployment/coordinator")
	storeOnly := maps.Clone(client)
	delete(storeOnly, "HANDOFF_REDIS")
	m.submit(storeOnly)
	eventually(t, "KEDA would start a CPU worker", func() bool { return m.demand(n, "cpu-worker") > 0 })
	if demand := m.demand(n, "gpu-worker"); demand != 0 {
		t.Errorf("a sweep for CPUs asks for %d GPU slots", demand)
	}
	m.schedule(n, "Deployment/gpu-worker")
	m.schedule(n, "Deployment/cpu-worker")
	out := m.pull(client)
	eventually(t, "KEDA would stop the workers", func() bool { return m.demand(n, "cpu-worker") == 0 })
	m.checkSecrecy(client, out, secret["AWS_SECRET_ACCESS_KEY"], secret["HANDOFF_REDIS_PASSWORD"])

	redis.Kill()
	for _, workload := range []string{"Deployment/coordinator", "Deployment/cpu-worker"} {
		if pod := n.pod(workload); m.passes(container{}, pod, pod.ReadinessProbe) || !m.passes(container{}, pod, pod.LivenessProbe) {
			t.Errorf("without Redis, %s must be alive and not ready", workload)
		}
	}
}
