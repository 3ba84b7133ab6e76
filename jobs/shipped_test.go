package jobs_test

import (
	"path/filepath"
	"slices"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/dataset/datatest"
	"handoff/internal/format/npy"
	"handoff/internal/nn/model"
	"handoff/internal/pipeline/config"
)

// untrainedWeights writes a file as torchvision would for ImageNet, and returns its path.
func untrainedWeights(t *testing.T, arch string) string {
	t.Helper()
	spec, err := model.Settings{Arch: arch}.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	unit := []float32{1, 1, 1}
	input := dataset.Input{Kind: dataset.Image, Height: 32, Width: 32, StoredHeight: 32, StoredWidth: 32, Channels: 3, Mean: unit, Std: unit}
	net, err := model.New(model.Config{Spec: spec, Input: input, Classes: 1000})
	if err != nil {
		t.Fatal(err)
	}
	file, err := net.Export(net.Init(0), 0)
	if err != nil {
		t.Fatal(err)
	}
	file.Metadata = nil
	data, err := file.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return datatest.Write(t, filepath.Join(t.TempDir(), arch+".safetensors"), data)
}

// classifierOutputs writes a folder for the source npy, whose features are logits of ten classes.
func classifierOutputs(t *testing.T, rows int) string {
	dir, logits, labels := t.TempDir(), make([]float32, 10*rows), make([]int32, rows)
	for i := range logits {
		logits[i], labels[i/10] = float32(i*7%13)-6, int32(i/10%10)
	}
	datatest.Write(t, filepath.Join(dir, "train_x.npy"), npy.Encode([]int{rows, 10}, logits))
	datatest.Write(t, filepath.Join(dir, "train_y.npy"), npy.Encode([]int{rows}, labels))
	return dir
}

// scaledDown returns the overrides that give a shipped config small data in its real file format.
func scaledDown(t *testing.T, name string) []string {
	mnist := func() []string {
		return []string{"data.path=" + datatest.MNIST(t, 60, 20), "data.holdout=20", "data.train_size="}
	}
	cifar10 := func() []string {
		return []string{"data.path=" + datatest.CIFAR10(t, 30, 24), "data.holdout=10", "models.classifier.arch=wrn10-1", "models.second={arch: wrn10-1}"}
	}
	cifar100 := func() []string {
		return []string{"data.path=" + datatest.CIFAR100(t, 120, 20), "data.holdout=20", "data.train_size=24"}
	}
	switch name {
	case "quickstart":
		return []string{"data.glyphs={train: 100, test: 30}", "data.holdout=30"}
	case "fashion-mnist", "mnist-accurate", "expert-fashion-mnist", "team-fashion-mnist", "reproduce-mnist", "reproduce-mnist-noise":
		return mnist()
	case "team-readers":
		return []string{"data.path=" + readings(t), "train="}
	case "cifar100-label-noise", "cifar100-three-stages":
		return cifar100()
	case "cifar100-long-tail":
		return append(cifar100(), "data.long_tail={first: 25, tail_size: 1}", "sweep=")
	case "imagenet-dogs":
		return []string{
			"data.path=" + datatest.Folder(t, 4, 6, 2, 40), "data.image_size=32", "data.holdout=6", "models.large.data.specialist.classes=[1-2]",
			"cases=[{name: dogs-only}]",
		}
	case "mini-imagenet-noise":
		return []string{"data.path=" + datatest.Folder(t, 4, 6, 2, 40), "data.noisy_labels=" + datatest.NoisyLabels(t, 24, 4, 0.6), "data.image_size=32", "data.holdout=6"}
	case "reproduce-cifar100-noise":
		return []string{"data.path=" + datatest.Folder(t, 4, 6, 2, 32), "data.holdout=6", "data.label_noise.first=1"}
	case "cifar10n":
		return []string{"data.path=" + datatest.CIFAR10(t, 60, 24), "data.noisy_labels=" + datatest.NoisyLabels(t, 60, 10, 0.4), "data.holdout=10", "data.test_size=20"}
	case "expert-cifar10":
		return append(cifar10(), "expert.first=5")
	case "expert-cifar10-size":
		return append(cifar10(), "sweep.data.train_size=[10, 30]")
	case "reproduce-cascades", "reproduce-three-stages":
		return []string{"data.path=" + datatest.CIFAR10(t, 60, 24), "data.holdout=10", "data.train_size=", "models.large.train.epochs=1"}
	case "reproduce-expert-classes", "reproduce-expert-size":
		return append(cifar10(), "data.train_size=20", "expert.first=5")
	case "expert-cifar100":
		return append(cifar100(), "models.classifier.arch=wrn10-1", "models.second.arch=wrn10-1", "expert.first=50")
	case "expert-cifar10h", "reproduce-cifar10h":
		return append(cifar10(), "expert.file="+datatest.Votes(t, 24, 10), "data.holdout=5")
	case "reproduce-cifar10h-imported":
		return []string{
			"data.path=" + datatest.CIFAR10(t, 30, 24), "data.holdout=5", "expert.file=" + datatest.Votes(t, 24, 10),
			"models.classifier.predictions=" + filepath.Join(classifierOutputs(t, 24), "train_x.npy"),
		}
	case "reproduce-cifar10h-head":
		return []string{"data.path=" + classifierOutputs(t, 40), "data.holdout=5", "expert.file=" + datatest.Votes(t, 40, 10)}
	case "expert-hate-speech", "reproduce-hate-speech":
		return []string{"data.path=" + datatest.HateSpeech(t, 120), "models.classifier.filters=8"}
	case "log":
		return []string{"data.path=../configs/log/calls.csv", "train="}
	case "expert-gaussians":
		return []string{}
	case "expert-chexpert":
		return []string{
			"data.path=" + datatest.CheXpert(t, 20, 40), "data.image_size=32", "data.holdout=0.3", "data.test_size=0.3",
			"models.classifier.weights=" + untrainedWeights(t, "densenet121"), "expert.accuracy={no-devices: 0.7, devices: 1}",
			"defer.methods.0.plain_epochs=1", "defer.methods.0.alpha=[0.5, 1]",
			"defer.methods.1.train.epochs=1", "defer.methods.2.alpha=[0.5, 1]",
		}
	}
	t.Fatalf("no test scales %s down", name)
	return nil
}

func TestEveryShippedConfigRuns(t *testing.T) {
	for _, entry := range config.Catalogue() {
		t.Run(entry.Name, func(t *testing.T) {
			src, err := config.Shipped(entry.Name)
			if err != nil {
				t.Fatal(err)
			}
			overrides := slices.Concat([]string{"seeds=[0]", "train.epochs=1"}, scaledDown(t, entry.Name))
			sweep, err := config.Load(src, overrides)
			if err != nil {
				t.Fatal(err)
			}
			var methods []string
			if point := sweep.Points[0]; point.Cascade != nil {
				for _, rule := range point.Cascade.Rules {
					methods = append(methods, rule.Name)
				}
			} else {
				for _, m := range point.Defer.Methods {
					methods = append(methods, m.Name)
				}
			}
			o := runConfig(t, src, overrides...)
			for _, method := range methods {
				if area := o.mean(method, "area"); !(area >= 0 && area <= 1) {
					t.Errorf("%s has the area %v", method, area)
				}
			}
		})
	}
}
