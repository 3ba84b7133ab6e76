package model

import (
	"fmt"

	"handoff/internal/nn/lowered"
	"handoff/internal/rng"
)

// Weights holds the content of each of a network's Params, by name.
type Weights map[string][]float32

// Init returns initial weights. Each parameter's depend only on the seed, its name and its shape.
func (n *Network) Init(seed int64) Weights {
	weights := Weights{}
	for _, p := range n.Params {
		weights[p.Name] = p.initial(seed)
	}
	return weights
}

func (p Param) initial(seed int64) []float32 {
	r := rng.New(seed, "init/"+p.Name).Rand()
	data := make([]float32, lowered.Len(p.Shape))
	for i := range data {
		data[i] = float32(p.draw(r, i))
	}
	return data
}

// Write puts weights into a session.
func (n *Network) Write(session lowered.Session, weights Weights) error {
	for _, p := range n.Params {
		if err := session.Write(p.Name, weights[p.Name]); err != nil {
			return fmt.Errorf("writing weights: %w", err)
		}
	}
	return nil
}

// Read takes the weights out of a session.
func (n *Network) Read(session lowered.Session) (Weights, error) {
	weights := Weights{}
	for _, p := range n.Params {
		weights[p.Name] = make([]float32, lowered.Len(p.Shape))
		if err := session.Read(p.Name, weights[p.Name]); err != nil {
			return nil, fmt.Errorf("reading weights: %w", err)
		}
	}
	return weights, nil
}
