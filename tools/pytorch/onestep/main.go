// Onestep is Handoff's half of compare.py.
//
//	onestep ARCH DIR
//
// It reads weights.safetensors and batch.safetensors from DIR, and takes one step of plain SGD on
// the CPU. It writes gradients.safetensors, trained.safetensors, and logits.safetensors with the
// logits from before and after the step.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/format/safetensors"
	"handoff/internal/nn/cpu"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: onestep ARCH DIR")
	}
	dir := folder(os.Args[2])
	batch := dir.read("batch").Tensors
	spec := must(model.Settings{Arch: os.Args[1]}.Resolve())
	spec.Dropout, spec.StochasticDepth = 0, 0 // no two libraries share their draws
	shape := batch["images"].Shape
	network := must(model.New(model.Config{Spec: spec, Classes: int(batch["classes"].Data[0]), Input: dataset.Input{
		Kind: dataset.Image, Height: shape[1], Width: shape[2], Channels: shape[3], StoredHeight: shape[1], StoredWidth: shape[2],
		Mean: batch["mean"].Data, Std: batch["std"].Data, Streamed: true,
	}}))
	weights, _, err := network.Import(dir.read("weights"), 0)
	check(err)
	step(dir, network, weights, feedsOf(batch), shape[0])
}

func feedsOf(batch map[string]safetensors.Tensor) lowered.Feeds {
	var pixels []byte
	for _, v := range batch["images"].Data {
		pixels = append(pixels, byte(v))
	}
	var order, labels []int32
	for i, v := range batch["labels"].Data {
		order, labels = append(order, int32(i)), append(labels, int32(v))
	}
	return lowered.Feeds{
		graph.FeedImages: {Bytes: pixels},
		graph.FeedRows:   {Ints: order},
		graph.FeedAffine: {Floats: slices.Repeat([]float32{1, 0, 0, 0, 1, 0}, len(labels))},
		loss.FeedLabel:   {Ints: labels},
		loss.FeedWeight:  {Floats: slices.Repeat([]float32{1}, len(labels))},
	}
}

func step(dir folder, network *model.Network, weights model.Weights, feeds lowered.Feeds, rows int) {
	training := model.Training{Loss: must(loss.New(loss.Spec{Name: loss.CrossEntropy}, network.Classes, 1)).Build}
	training.Optimizer.Feed(feeds, graph.Step{Number: 1, LR: 1e-4, Share: 1})
	infer, backward, update := must(network.InferencePlan(rows)), must(network.MicroBatchPlan(training, rows)), must(network.UpdatePlan(training))
	session := must(cpu.Backend{}.Open([]*lowered.Plan{infer, backward, update}, nil))
	logits := func() safetensors.Tensor {
		t := safetensors.Tensor{Shape: []int{rows, network.Classes}, Data: make([]float32, rows*network.Classes)}
		check(session.Run(infer, feeds), session.Output(model.OutputLogits, t.Data))
		return t
	}
	check(network.Write(session, weights))
	before := logits()
	check(session.Run(backward, feeds), session.Run(update, feeds))
	dir.write("logits", safetensors.File{Tensors: map[string]safetensors.Tensor{"before": before, "after": logits()}})

	state := must(network.Read(session))
	dir.write("trained", must(network.Export(state, 1)))
	for _, p := range network.Params {
		if !p.Statistics {
			check(session.Read(graph.GradientPrefix+p.Name, state[p.Name]))
		}
	}
	dir.write("gradients", must(network.Export(state, 1)))
	check(session.Close())
}

type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name+".safetensors") }

func (f folder) read(name string) safetensors.File {
	return must(safetensors.Decode(must(os.ReadFile(f.path(name)))))
}

func (f folder) write(name string, file safetensors.File) {
	check(os.WriteFile(f.path(name), must(file.Encode()), 0o644))
}

func check(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
