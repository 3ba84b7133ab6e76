package model

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"handoff/internal/fault"
	"handoff/internal/format/safetensors"
)

func smallResNet(t *testing.T, change func(*Config)) *Network {
	t.Helper()
	config := Config{Spec: resolve(t, Settings{Arch: "resnet8", Width: 2}), Input: images(8, 3), Tasks: 2, Classes: 3}
	if change != nil {
		change(&config)
	}
	return network(t, config)
}

// exported returns weights as they are after a trip through a file.
func exported(t *testing.T, n *Network, weights Weights) safetensors.File {
	t.Helper()
	file, err := n.Export(weights, 12)
	if err != nil {
		t.Fatal(err)
	}
	data, err := file.Encode()
	if err == nil {
		file, err = safetensors.Decode(data)
	}
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// The deviations are those that PyTorch's and torchvision's initialisers aim at.
func TestInitialWeightsHaveTheRightSpread(t *testing.T) {
	for _, c := range []struct {
		arch, name string
		want       float64
	}{
		{"mlp", "hidden.0.weight", math.Sqrt(1.0 / (3 * 3072))},
		{"resnet8", "layer3.0.conv1.weight", math.Sqrt(1.0 / (3 * 32 * 9))},
		{"wrn28-4", "layer1.0.conv1.weight", math.Sqrt(2.0 / (64 * 9))},
		{"resnet18", "conv1.weight", math.Sqrt(2.0 / (64 * 49))},
		{"mobilenet_v2", "features.17.conv.1.0.weight", math.Sqrt(2.0 / (960 * 9))},
		{"mobilenet_v2", "classifier.1.weight", 0.01},
		{"efficientnet_b0", "features.7.0.block.2.fc1.weight", math.Sqrt(2.0 / 48)},
		{"efficientnet_b0", "classifier.1.weight", math.Sqrt(1.0 / (3 * 1000))},
		{"densenet121", "features.conv0.weight", math.Sqrt(2.0 / (3 * 49))},
		{"densenet121", "classifier.bias", 0},
	} {
		params := standard(t, c.arch).Params
		data := params[slices.IndexFunc(params, func(p Param) bool { return p.Name == c.name })].initial(0)
		squares := 0.0
		for _, v := range data {
			squares += float64(v * v)
		}
		if got := math.Sqrt(squares / float64(len(data))); !(math.Abs(got-c.want) <= 0.03*c.want) {
			t.Errorf("%s's %s has the deviation %g, want %g", c.arch, c.name, got, c.want)
		}
	}
}

func TestEachParameterHasItsOwnStream(t *testing.T) {
	n := smallResNet(t, nil)
	base, deeper := n.Init(1), smallResNet(t, func(c *Config) { c.Spec.Arch, c.Classes = "resnet14", 5 }).Init(1)
	const name = "layer2.0.conv2.weight"
	if !slices.Equal(base[name], deeper[name]) {
		t.Error("other layers changed this one's draws")
	}
	if slices.Equal(base[name], n.Init(2)[name]) || slices.Equal(deeper[name], deeper["layer2.1.conv2.weight"]) {
		t.Error("two seeds or two layers share their draws")
	}
	if got, want := base["bn1.running_stats"], []float32{0, 0, 1, 1}; !slices.Equal(got, want) {
		t.Errorf("the running statistics start at %v, want %v", got, want)
	}
}

func TestExportAndImportRoundTrip(t *testing.T) {
	n := smallResNet(t, func(c *Config) { c.Defers, c.Rejector = true, &Spec{Arch: "mlp", Hidden: []int{3}} })
	want := n.Init(1)
	file := exported(t, n, want)
	if count := file.Tensors["bn1.num_batches_tracked"]; !count.Integer || len(count.Shape) != 0 || count.Data[0] != 12 {
		t.Errorf("the count of batches is %+v", count)
	}
	if d, err := Describe(file); err != nil || !cmp.Equal(d.Config(), n.Config) {
		t.Errorf("the description is %+v (%v), want %+v", d, err, n.Config)
	}
	var wrapped safetensors.File
	for _, prefix := range []string{"", "module.", "module._orig_mod.", "model.", "module.model.", "model._orig_mod.", "model.model."} {
		wrapped = safetensors.File{Tensors: map[string]safetensors.Tensor{}}
		for key, tensor := range file.Tensors {
			wrapped.Tensors[prefix+key] = tensor
		}
		if got, head, err := n.Import(wrapped, 2); err != nil || head != HeadKept || !cmp.Equal(got, want) {
			t.Errorf("importing with the prefix %q gave other weights, or the head %d, or %v", prefix, head, err)
		}
	}
	if d, err := Describe(wrapped); d != nil || err != nil {
		t.Errorf("a file from elsewhere has the description %+v and the error %v", d, err)
	}
}

func TestImportFitsTheHead(t *testing.T) {
	plain := smallResNet(t, nil)
	source := plain.Init(1)
	file := exported(t, plain, source)
	for name, c := range map[string]struct {
		change func(*Config)
		head   Head
		bias   func(fresh []float32) []float32
	}{
		"other classes": {func(c *Config) { c.Classes = 4 }, HeadReplaced, func(fresh []float32) []float32 { return fresh }},
		"deferring outputs": {func(c *Config) { c.Defers = true }, HeadExtended, func(fresh []float32) []float32 {
			return slices.Concat(source["fc.bias"][:3], fresh[3:4], source["fc.bias"][3:], fresh[7:])
		}},
		"separate rejector": {func(c *Config) { c.Defers, c.Rejector = true, &c.Spec }, HeadExtended, func([]float32) []float32 { return source["fc.bias"] }},
	} {
		n := smallResNet(t, c.change)
		got, head, err := n.Import(file, 2)
		if err != nil {
			t.Fatal(err)
		}
		if want := c.bias(n.Init(2)["fc.bias"]); head != c.head || !slices.Equal(got["fc.bias"], want) {
			t.Errorf("%s: the head is %d with the biases %v, want %d and %v", name, head, got["fc.bias"], c.head, want)
		}
		if !slices.Equal(got["conv1.weight"], source["conv1.weight"]) || len(got) != len(n.Params) {
			t.Errorf("%s: the body was not kept", name)
		}
	}
}

func TestImportNamesWhatDoesNotFit(t *testing.T) {
	n := smallResNet(t, nil)
	file := exported(t, n, n.Init(1))
	delete(file.Tensors, "bn1.running_var")
	delete(file.Tensors, "fc.bias")
	file.Tensors["layer4.0.conv1.weight"] = safetensors.Tensor{}
	file.Tensors["conv1.weight"] = safetensors.Tensor{Shape: []int{2, 1, 3, 3}, Data: make([]float32, 18)}
	file.Tensors["fc.weight"] = safetensors.Tensor{Shape: []int{10, 5}, Data: make([]float32, 50)}
	file.Tensors["bn1.bias"].Data[0] = float32(math.NaN())
	_, _, err := n.Import(file, 0)
	for _, want := range []string{
		"2 missing (bn1.running_var, fc.bias)", "1 unexpected (layer4.0.conv1.weight)", "1 not finite (bn1.bias)",
		"conv1.weight is [2 1 3 3] instead of [2 3 3 3]", "fc.weight is [10 5] instead of [10 8]",
	} {
		if !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("the error %v lacks %q", err, want)
		}
	}
}
