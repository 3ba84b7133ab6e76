package planner

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/deferral/stage"
	"handoff/internal/fault"
	"handoff/internal/format/safetensors"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/model"
)

// weightsFile is a file of pretrained weights.
type weightsFile struct {
	upload job.Upload
	file   *safetensors.File // nil if it is absent
	heads  map[*model.Network]model.Head
}

// pretrained checks that a model's weights fit it, and returns the key of their upload.
func (r *run) pretrained(n net) (string, error) {
	section, path := "models."+n.model+".weights", r.Models[n.model].Weights
	w, err := r.openWeights(path)
	if err != nil {
		return "", fault.Under(section, err)
	}
	if !r.source.HoldoutFromTest && r.source.Sizes.Holdout+r.source.Sizes.Calibration > 0 {
		r.warn("%s is pretrained, and the held-out rows come from training data that it may have seen; if so, set data.holdout_from: test", n.model)
	}
	if w.file == nil || r.info.Placeholder {
		r.Provisional = true
		return r.builder.AddUpload(w.upload), nil
	}
	network, err := r.network(n)
	if err != nil {
		return "", err
	}
	if _, checked := w.heads[network]; !checked {
		if _, w.heads[network], err = network.Import(*w.file, 0); err != nil {
			return "", fault.Setting(section, "%s: %v", path, err)
		}
	}
	if w.heads[network] == model.HeadReplaced && n.settings.Epochs == 0 {
		return "", fault.Setting(section, "%s has no last layer for the data's %d classes, and with 0 epochs a new one would stay untrained", path, len(r.info.Classes))
	}
	if d, _ := model.Describe(*w.file); d != nil && !sameNormalisation(d.Input, r.info.Input) {
		r.warn("%s was trained on images with mean %v and std %v, and this data has %v and %v; set data.normalize to match",
			filepath.Base(path), d.Input.Mean, d.Input.Std, r.info.Input.Mean, r.info.Input.Std)
	}
	return r.builder.AddUpload(w.upload), nil
}

func sameNormalisation(a, b dataset.Input) bool {
	return slices.Equal(a.Mean, b.Mean) && slices.Equal(a.Std, b.Std)
}

func (p *planner) openWeights(path string) (*weightsFile, error) {
	if w := p.weights[path]; w != nil {
		return w, nil
	}
	w := &weightsFile{heads: map[*model.Network]model.Head{}}
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && p.AllowAbsent:
		p.warn("%s is absent", path)
		data = []byte(path)
	case err != nil:
		return nil, err
	default:
		file, err := safetensors.Decode(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		w.file = &file
	}
	w.upload = job.Upload{
		Key:   fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "weights %x", sha256.Sum256(data)))),
		Label: filepath.Base(path),
		Pack:  func(ctx context.Context, out job.Outputs) error { return out.Write(ctx, stage.WeightsFile, data) },
	}
	p.weights[path] = w
	return w, nil
}
