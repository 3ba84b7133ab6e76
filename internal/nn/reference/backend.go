package reference

import (
	"fmt"
	"math"
	"slices"

	"handoff/internal/nn/lowered"
)

// Backend interprets plans one instruction at a time. It is slow, and allocates freely.
type Backend struct {
	// BFloat16 rounds activations and convolution weights as a GPU does at that precision, which
	// shows how much error that alone explains.
	BFloat16 bool
}

// Open implements lowered.Backend.
func (b Backend) Open(plans []*lowered.Plan, _ []byte) (lowered.Session, error) {
	states, err := lowered.States(plans...)
	if err != nil {
		return nil, err
	}
	s := &session{Backend: b, plans: plans, state: map[string][]float32{}, tables: map[string][]byte{}}
	for _, v := range states {
		s.state[v.Name] = make([]float32, v.Len())
	}
	return s, nil
}

// RoundBFloat16 rounds each number, in place, to the nearest bfloat16, with ties to even.
func RoundBFloat16(x []float32) {
	for i, v := range x {
		if !math.IsNaN(float64(v)) {
			bits := math.Float32bits(v)
			x[i] = math.Float32frombits((bits + 0x7fff + bits>>16&1) &^ 0xffff)
		}
	}
}

type session struct {
	Backend
	plans   []*lowered.Plan
	state   map[string][]float32
	tables  map[string][]byte
	outputs map[string][]float32
}

func find(kind string, among map[string][]float32, name string, length int) ([]float32, error) {
	data, ok := among[name]
	if !ok {
		return nil, fmt.Errorf("there is no %s %q", kind, name)
	}
	if len(data) != length {
		return nil, fmt.Errorf("%s %q has %d elements, not %d", kind, name, len(data), length)
	}
	return data, nil
}

func (s *session) Write(name string, data []float32) error {
	state, err := find("state", s.state, name, len(data))
	copy(state, data)
	return err
}

func (s *session) Read(name string, into []float32) error {
	state, err := find("state", s.state, name, len(into))
	copy(into, state)
	return err
}

func (s *session) Output(name string, into []float32) error {
	output, err := find("output", s.outputs, name, len(into))
	copy(into, output)
	return err
}

func (s *session) Bind(name string, rows []byte) error {
	s.tables[name] = rows
	return nil
}

func (s *session) Run(p *lowered.Plan, feeds lowered.Feeds) error {
	if !slices.Contains(s.plans, p) {
		return fmt.Errorf("plan %q is not one of this session's", p.Name)
	}
	if err := p.CheckFeeds(feeds); err != nil {
		return err
	}
	buffers := make([]lowered.Data, len(p.Values))
	for id, v := range p.Values {
		buffers[id] = s.buffer(v, feeds)
	}
	for _, instr := range p.Instrs {
		if err := s.execute(p, instr, buffers); err != nil {
			return fmt.Errorf("plan %q: %s: %w", p.Name, instr.Op.Name(), err)
		}
	}
	s.outputs = map[string][]float32{}
	for name, id := range p.Outputs {
		s.outputs[name] = buffers[id].Floats
	}
	return nil
}

func (s *session) buffer(v lowered.Value, feeds lowered.Feeds) lowered.Data {
	switch v.Storage {
	case lowered.State:
		return lowered.Data{Floats: s.state[v.Name]}
	case lowered.Feed:
		return feeds[v.Name]
	case lowered.Table:
		return lowered.Data{Bytes: s.tables[v.Name]}
	case lowered.Const:
		return lowered.Data{Floats: v.Data}
	}
	return lowered.Data{Floats: make([]float32, v.Len())}
}

func (s *session) execute(p *lowered.Plan, instr lowered.Instr, buffers []lowered.Data) error {
	in, out := make([]lowered.Data, len(instr.In)), make([][]float32, len(instr.Out))
	for i, id := range instr.In {
		if id != lowered.None {
			in[i] = buffers[id]
		}
	}
	for i, id := range instr.Out {
		if id != lowered.None {
			out[i] = buffers[id].Floats
		}
	}
	if !s.BFloat16 {
		return Eval(instr.Op, in, out)
	}
	switch instr.Op.(type) {
	case lowered.Conv, lowered.ConvGradData:
		in[1].Floats = slices.Clone(in[1].Floats)
		RoundBFloat16(in[1].Floats)
	}
	err := Eval(instr.Op, in, out)
	for i, id := range instr.Out {
		if id != lowered.None && p.Values[id].Type == lowered.Activation {
			RoundBFloat16(out[i])
		}
	}
	return err
}

func (s *session) Sync() error    { return nil }
func (s *session) Pinned() []byte { return nil }
func (s *session) Close() error   { return nil }
