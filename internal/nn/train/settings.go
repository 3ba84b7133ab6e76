package train

import (
	"cmp"
	"slices"

	"handoff/internal/dataset/augment"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
)

// The values of the settings that the code tells apart.
const (
	SGD   = "sgd"
	Adam  = "adam"
	AdamW = "adamw"

	Anneal   = "anneal"
	Cosine   = "cosine"
	Constant = "constant"

	FP32 = "fp32"
	BF16 = "bf16"
)

// Settings is a `train:` section.
type Settings struct {
	Epochs       int       `yaml:"epochs" min:"0" max:"1000000"`
	BatchSize    int       `yaml:"batch_size" min:"1" max:"1000000"`
	MicroBatch   int       `yaml:"micro_batch" min:"0" max:"1000000"`
	Optimizer    string    `yaml:"optimizer" enum:"sgd,adam,adamw"`
	LR           *float64  `yaml:"lr" min:"0"`
	Momentum     float64   `yaml:"momentum" min:"0" max:"1"`
	Nesterov     bool      `yaml:"nesterov"`
	WeightDecay  *float64  `yaml:"weight_decay" min:"0"`
	Schedule     string    `yaml:"schedule" enum:"anneal,cosine,constant"`
	WarmupEpochs float64   `yaml:"warmup_epochs" min:"0" max:"1000000"`
	Milestones   []float64 `yaml:"milestones" min:"0" max:"1000000"`
	AnnealFactor float64   `yaml:"anneal_factor" min:"0" max:"1"`
	Augment      []string  `yaml:"augment" enum:"crop,flip,resized-crop,rotate"`
	Precision    string    `yaml:"precision" enum:"auto,fp32,bf16"`
	KeepEpoch    string    `yaml:"keep_epoch" enum:"last,best"`

	Patience       int      `yaml:"patience" min:"0" max:"1000000"`
	LabelSmoothing float64  `yaml:"label_smoothing" min:"0" max:"1"`
	Mixup          float64  `yaml:"mixup" min:"0" max:"1000"`
	ClipNorm       float64  `yaml:"clip_norm" min:"0" max:"1e30"`
	Freeze         []string `yaml:"freeze"`
	// TemperatureScaling belongs to extraction, so that turning it on trains nothing again.
	TemperatureScaling bool `yaml:"temperature_scaling"`
}

// SetDefaults implements yamltree.Defaulter.
func (s *Settings) SetDefaults() {
	*s = Settings{Epochs: 10, BatchSize: 128, Optimizer: SGD, Momentum: 0.9, Schedule: Cosine, AnnealFactor: 0.1}
}

// Recipe is how a network is trained, as a job's spec holds it: a setting that has no effect is zero.
type Recipe struct {
	Epochs       int       `json:"epochs"`
	BatchSize    int       `json:"batch_size"`
	MicroBatch   int       `json:"micro_batch,omitzero"`
	Optimizer    string    `json:"optimizer"`
	LR           float64   `json:"lr"`
	Momentum     float64   `json:"momentum,omitzero"`
	Nesterov     bool      `json:"nesterov,omitzero"`
	WeightDecay  float64   `json:"weight_decay,omitzero"`
	Schedule     string    `json:"schedule"`
	WarmupEpochs float64   `json:"warmup_epochs,omitzero"`
	Milestones   []float64 `json:"milestones,omitempty"`
	AnnealFactor float64   `json:"anneal_factor,omitzero"`
	Augment      []string  `json:"augment,omitempty"`
	Precision    string    `json:"precision"`
	KeepBest     bool      `json:"keep_best,omitzero"`

	Patience       int      `json:"patience,omitzero"`
	LabelSmoothing float64  `json:"label_smoothing,omitzero"`
	Mixup          float64  `json:"mixup,omitzero"`
	ClipNorm       float64  `json:"clip_norm,omitzero"`
	Freeze         []string `json:"freeze,omitempty"`
}

// Validates reports whether training measures the held-out accuracy after each epoch.
func (r Recipe) Validates() bool { return r.KeepBest || r.Patience > 0 }

// Validates is Recipe.Validates for the settings' recipe.
func (s Settings) Validates() bool { return s.KeepEpoch == "best" || s.Patience > 0 }

// optimizerDefaults returns the learning rate and the weight decay that suit an optimiser.
func optimizerDefaults(optimizer string) (lr, decay float64) {
	switch optimizer {
	case Adam:
		return 1e-3, 0
	case AdamW:
		return 1e-3, 1e-2
	default:
		return 0.1, 1e-4
	}
}

// Resolve checks the settings against one another, and returns their recipe on a device.
func (s Settings) Resolve(device job.Device) (Recipe, error) {
	r := Recipe{
		Epochs: s.Epochs, BatchSize: s.BatchSize, Optimizer: s.Optimizer, Schedule: s.Schedule,
		WarmupEpochs: s.WarmupEpochs, KeepBest: s.Validates() && s.KeepEpoch != "last", Patience: s.Patience,
		LabelSmoothing: s.LabelSmoothing, Mixup: s.Mixup, ClipNorm: s.ClipNorm, Freeze: slices.Compact(slices.Sorted(slices.Values(s.Freeze))),
	}
	if s.LabelSmoothing == 1 {
		return r, fault.Setting("label_smoothing", "must be below 1, as 1 would leave nothing of the labels")
	}
	lr, decay := optimizerDefaults(s.Optimizer)
	r.LR, r.WeightDecay = *cmp.Or(s.LR, &lr), *cmp.Or(s.WeightDecay, &decay)
	if s.MicroBatch < s.BatchSize {
		r.MicroBatch = s.MicroBatch
	}
	if s.Optimizer == SGD {
		r.Momentum, r.Nesterov = s.Momentum, s.Nesterov && s.Momentum > 0
	}
	if s.Schedule == Anneal {
		if len(s.Milestones) == 0 {
			return r, fault.Setting("schedule", "anneal needs milestones: the epochs after which the learning rate falls")
		}
		r.Milestones, r.AnnealFactor = slices.Sorted(slices.Values(s.Milestones)), s.AnnealFactor
	}
	var err error
	if r.Augment, err = augment.Canonical(s.Augment); err != nil {
		return r, fault.Under("augment", err)
	}
	r.Precision, err = ResolvePrecision(s.Precision, device)
	return r, fault.Under("precision", err)
}

// ResolvePrecision returns the precision that a setting, which may be empty or auto, means on a device.
func ResolvePrecision(precision string, device job.Device) (string, error) {
	switch {
	case !slices.Contains([]string{"", "auto", FP32, BF16}, precision):
		return "", fault.Inputf("the precision is fp32 or bf16, not %q", precision)
	case device == job.CUDA && precision != FP32:
		return BF16, nil
	case precision == BF16:
		return "", fault.Inputf("bf16 needs the device cuda; the CPU computes in fp32")
	}
	return FP32, nil
}
