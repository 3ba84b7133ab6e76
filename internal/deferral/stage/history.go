package stage

// The files of a train job's result that reports and pulling read.
const (
	WeightsFile = "weights.safetensors"
	HistoryFile = "history.json"
)

// History is the content of HistoryFile.
type History struct {
	Epochs []Epoch `json:"epochs"`
}

// Epoch records one pass over the training rows.
type Epoch struct {
	Loss            float64  `json:"loss"` // the mean over its steps
	LearningRate    float64  `json:"lr"`   // at its last step
	HoldoutAccuracy *float64 `json:"holdout_accuracy,omitzero"`
}
