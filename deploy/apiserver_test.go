//go:build integration

package deploy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/cluster/testserver"
)

// keda is only read, for the definitions of its resources.
const keda = "github.com/kedacore/keda/v2@v2.20.2"

const kubeconfig = `apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test, namespace: handoff}}]
clusters: [{name: test, cluster: {server: "https://127.0.0.1:%s", certificate-authority: apiserver.crt}}]
users: [{name: test, user: {token: %s}}]
`

// controlPlane is etcd, an API server and the controllers that make pods, on loopback. It has no node.
type controlPlane struct {
	t   *testing.T
	dir string
}

func startControlPlane(t *testing.T) controlPlane {
	testserver.Program(t, "kubectl")
	p, port, token := controlPlane{t, t.TempDir()}, freePort(t), rand.Text()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	must(t, err)
	for name, text := range (variables{
		"key":        string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})),
		"tokens":     token + ",test,test,system:masters\n",
		"kubeconfig": fmt.Sprintf(kubeconfig, port, token),
	}) {
		must(t, os.WriteFile(p.file(name), []byte(text), 0o600))
	}
	clients, peers := "http://"+testserver.FreeAddress(t), "http://"+testserver.FreeAddress(t)
	testserver.Start(t, nil, testserver.Program(t, "etcd"), "--data-dir", p.file("etcd"),
		"--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers)
	server := testserver.Start(t, nil, testserver.Program(t, "kube-apiserver"), "--etcd-servers", clients,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--secure-port", port,
		"--cert-dir", p.dir, "--token-auth-file", p.file("tokens"), "--authorization-mode=RBAC", "--service-cluster-ip-range=10.0.0.0/24",
		"--service-account-issuer=test", "--service-account-key-file", p.file("key"), "--service-account-signing-key-file", p.file("key"))
	eventually(t, "the API server is ready", func() bool {
		if server.Exited() {
			t.Fatal("the API server exited")
		}
		_, err := p.try("", "get", "--raw=/readyz")
		return err == nil
	})
	testserver.Start(t, nil, testserver.Program(t, "kube-controller-manager"), "--kubeconfig", p.file("kubeconfig"),
		"--controllers=deployment,replicaset,statefulset,serviceaccount", "--leader-elect=false", "--secure-port=0")
	return p
}

func (p controlPlane) file(name string) string { return filepath.Join(p.dir, name) }

// try runs kubectl, for which a warning is an error, and returns all that it prints.
func (p controlPlane) try(stdin string, args ...string) (string, error) {
	own := []string{"--kubeconfig", p.file("kubeconfig"), "--cache-dir", p.file("cache"), "--warnings-as-errors"}
	command := exec.Command("kubectl", append(own, args...)...)
	command.Stdin = strings.NewReader(stdin)
	printed, err := command.CombinedOutput()
	return string(printed), err
}

func (p controlPlane) kubectl(args ...string) string {
	p.t.Helper()
	printed, err := p.try("", args...)
	if err != nil {
		p.t.Fatalf("kubectl %v: %v\n%s", args, err, printed)
	}
	return printed
}

func (p controlPlane) defineKEDA() {
	var module struct{ Dir string }
	// Outside our module, whose go.sum it would change.
	must(p.t, json.Unmarshal([]byte(output(p.t, "go", "-C", p.dir, "mod", "download", "-json", keda)), &module))
	for _, name := range []string{"scaledobjects", "triggerauthentications"} {
		p.kubectl("create", "--warnings-as-errors=false", "-f", filepath.Join(module.Dir, "config", "crd", "bases", "keda.sh_"+name+".yaml"))
	}
	p.kubectl("wait", "--for=condition=Established", "--timeout=2m", "--all", "customresourcedefinitions")
}

// awaitPods waits until the server has admitted just these pods, in alphabetical order.
func (p controlPlane) awaitPods(want ...string) {
	p.t.Helper()
	eventually(p.t, fmt.Sprint("the pods are ", want), func() bool {
		names := p.kubectl("get", "pods", `--output=jsonpath={.items[*].metadata.labels.app\.kubernetes\.io/name}`)
		return slices.Equal(strings.Fields(names), want)
	})
}

func TestKubernetesAdmitsTheManifests(t *testing.T) {
	p := startControlPlane(t)
	p.defineKEDA()
	p.kubectl("create", "namespace", "handoff")
	p.kubectl("label", "namespace", "handoff", "pod-security.kubernetes.io/enforce=restricted", "pod-security.kubernetes.io/warn=restricted")
	p.kubectl("apply", "--validate=strict", "-k", "kubernetes/base")
	p.kubectl("scale", "deployment", "gpu-worker", "--replicas=1")
	p.awaitPods("coordinator", "cpu-worker", "cpu-worker", "gpu-worker", "redis")

	// KEDA sets the number of replicas as 'kubectl scale' does, and a later apply must leave it alone.
	p.kubectl("apply", "--validate=strict", "-k", "kubernetes/autoscaled")
	targets := strings.Fields(p.kubectl("get", "scaledobjects", "--output=jsonpath={.items[*].spec.scaleTargetRef.name}"))
	p.kubectl(append([]string{"scale", "--replicas=0", "deployment"}, targets...)...)
	p.kubectl("apply", "--validate=strict", "-k", "kubernetes/autoscaled")
	if replicas := p.kubectl("get", "deployment", "cpu-worker", "gpu-worker", "--output=jsonpath={.items[*].spec.replicas}"); replicas != "0 0" {
		t.Errorf("after another apply the workers have %s replicas", replicas)
	}
	p.awaitPods("coordinator", "redis")

	// 'kubectl kustomize' lets all of these mistakes pass.
	manifests := p.kubectl("kustomize", "kubernetes/autoscaled")
	for _, c := range []struct{ right, wrong, says string }{
		{"terminationGracePeriodSeconds:", "terminationGracePeriod:", "unknown field"},
		{"memory: 8Gi", "memory: 8GB", "quantities must match"},
		{"allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true", "would violate PodSecurity"},
		{"cooldownPeriod:", "coolDownPeriod:", "unknown field"},
		{`targetValue: "2"`, "targetValue: 2", "must be of type string"},
	} {
		printed, err := p.try(strings.Replace(manifests, c.right, c.wrong, 1), "apply", "--validate=strict", "--dry-run=server", "-f", "-")
		if err == nil || !strings.Contains(printed, c.says) {
			t.Errorf("%q in place of %q gave %v:\n%s", c.wrong, c.right, err, printed)
		}
	}
}
