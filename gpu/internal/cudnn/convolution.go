//go:build gpu

package cudnn

import (
	"fmt"
	"slices"
)

// Convolution is a problem as cuDNN sees it: a graph of one operation. It owns its plans.
type Convolution struct {
	handle  *Handle
	problem Problem
	graph   descriptor
	owned   builder
}

// operation holds the names under which one direction takes its attributes.
type operation struct {
	kind                     descriptorKind
	alpha, beta, convolution attribute
	operands                 [3]attribute // in the order of Problem.Operands
}

func operationOf(d Direction) operation {
	switch d {
	case GradData:
		return operation{kindGradData, gradDataAlpha, gradDataBeta, gradDataConvolution,
			[3]attribute{gradDataDY, gradDataW, gradDataDX}}
	case GradWeights:
		return operation{kindGradWeights, gradWeightsAlpha, gradWeightsBeta, gradWeightsConvolution,
			[3]attribute{gradWeightsDY, gradWeightsX, gradWeightsDW}}
	default:
		return operation{kindForward, forwardAlpha, forwardBeta, forwardConvolution,
			[3]attribute{forwardX, forwardW, forwardY}}
	}
}

// operandID is the number that ties the i-th operand's description to its address.
func operandID(i int) int64 { return int64(i + 1) }

// NewConvolution describes a problem to cuDNN.
func (h *Handle) NewConvolution(p Problem) (*Convolution, error) {
	c := &Convolution{handle: h, problem: p, owned: builder{library: h.library}}
	b := &c.owned

	// cuDNN infers the groups from the filter's channels.
	geometry := b.create(kindConvolution)
	set(b, geometry, convolutionComputeType, typeDataType, dataFloat)
	set(b, geometry, convolutionMode, typeConvolutionMode, crossCorrelation)
	set(b, geometry, convolutionDimensions, typeInt64, int64(2))
	set(b, geometry, convolutionDilations, typeInt64, int64(1), int64(1))
	set(b, geometry, convolutionStrides, typeInt64, int64(p.StrideH), int64(p.StrideW))
	set(b, geometry, convolutionPrePadding, typeInt64, int64(p.PadH), int64(p.PadW))
	set(b, geometry, convolutionPostPadding, typeInt64, int64(p.PadH), int64(p.PadW))
	b.finalize(geometry)

	names := operationOf(p.Direction)
	op := b.create(names.kind)
	for i, shape := range p.Operands() {
		set(b, op, names.operands[i], typeDescriptor, c.tensor(operandID(i), shape))
	}
	set(b, op, names.convolution, typeDescriptor, geometry)
	set(b, op, names.alpha, typeFloat, float32(1))
	set(b, op, names.beta, typeFloat, float32(0))
	b.finalize(op)

	c.graph = b.create(kindGraph)
	set(b, c.graph, graphOperations, typeDescriptor, op)
	if h.handle != 0 {
		set(b, c.graph, graphHandle, typeHandle, h.handle)
	}
	b.finalize(c.graph)
	if b.err != nil {
		c.Close()
		return nil, fmt.Errorf("describing %s to cuDNN: %w", p, b.err)
	}
	return c, nil
}

// tensor describes a channels-last array. cuDNN always lists dimensions as N, C, H, W, and learns
// the layout from the strides.
func (c *Convolution) tensor(id int64, shape []int) descriptor {
	n, h, w, channels := int64(shape[0]), int64(shape[1]), int64(shape[2]), int64(shape[3])
	dataType := dataFloat
	if c.problem.BF16 {
		dataType = dataBFloat16
	}
	b := &c.owned
	t := b.create(kindTensor)
	set(b, t, tensorDataType, typeDataType, dataType)
	set(b, t, tensorDimensions, typeInt64, n, channels, h, w)
	set(b, t, tensorStrides, typeInt64, h*w*channels, 1, w*channels, channels)
	set(b, t, tensorID, typeInt64, id)
	set(b, t, tensorAlignment, typeInt64, int64(16))
	return b.finalize(t)
}

// onDevice names the device to a descriptor, if it is one that is only described.
func (c *Convolution) onDevice(b *builder, d descriptor, name attribute) {
	if c.handle.handle == 0 {
		set(b, d, name, typeDescriptor, c.handle.device)
	}
}

// Engines returns the engines that are deterministic and keep the problem's precision, likeliest
// to be fast first. Those that must first be compiled come last.
func (c *Convolution) Engines() ([]Engine, error) {
	var ready, compiled []Engine
	var failure error
	seen := map[string]bool{}
	for _, mode := range []int32{heuristicFast, heuristicFallback} {
		b := &builder{library: c.handle.library}
		for _, config := range c.suggestions(b, mode) {
			engine, precise, compiles := c.inspect(config)
			if !precise || seen[engine.String()] {
				continue
			}
			seen[engine.String()] = true
			if compiles {
				compiled = append(compiled, engine)
			} else {
				ready = append(ready, engine)
			}
		}
		b.close()
		if b.err != nil {
			failure = b.err
		}
	}
	if len(seen) == 0 && failure != nil {
		return nil, fmt.Errorf("asking cuDNN for engines for %s: %w", c.problem, failure)
	}
	return append(ready, compiled...), nil
}

func (c *Convolution) suggestions(b *builder, mode int32) []descriptor {
	heuristic := b.create(kindHeuristic)
	set(b, heuristic, heuristicGraph, typeDescriptor, c.graph)
	set(b, heuristic, heuristicMode, typeHeuristicMode, mode)
	c.onDevice(b, heuristic, heuristicDevice)
	return b.children(b.finalize(heuristic), heuristicResults, kindEngineConfig, maxConfigs)
}

// inspect reads a suggestion. One that cannot be read is not precise.
func (c *Convolution) inspect(config descriptor) (e Engine, precise, compiles bool) {
	b := &builder{library: c.handle.library}
	defer b.close()
	engines := b.children(config, configEngine, kindEngine, 1)
	if len(engines) == 0 {
		return Engine{}, false, false
	}
	e.Index = getOne[int64](b, engines[0], engineIndex, typeInt64)
	for _, knob := range b.children(config, configKnobs, kindKnobChoice, maxKnobs) {
		kind := getOne[int32](b, knob, knobType, typeKnobType)
		e.Knobs = append(e.Knobs, [2]int64{int64(kind), getOne[int64](b, knob, knobValue, typeInt64)})
	}
	numerics := get(b, engines[0], engineNumericalNotes, typeNumericalNote, make([]int32, maxNotes))
	behaviour := get(b, engines[0], engineBehaviourNotes, typeBehaviourNote, make([]int32, maxNotes))
	precise = b.err == nil && !slices.ContainsFunc(numerics, c.spoils)
	return e, precise, slices.Contains(behaviour, noteRuntimeCompilation)
}

// spoils reports whether an engine with this note would be less exact or less repeatable than asked.
func (c *Convolution) spoils(note int32) bool {
	switch note {
	case noteNondeterministic, noteDownConvert, noteReducedPrecision, noteFFT, noteWinograd:
		return true
	case noteTensorCore:
		return !c.problem.BF16 // tensor cores round float32 to ten bits
	}
	return false
}

// Close frees the convolution and its plans.
func (c *Convolution) Close() { c.owned.close() }

// Plan is an engine made ready to run.
type Plan struct {
	Engine    Engine
	Workspace int // the bytes of scratch memory that it needs

	convolution *Convolution
	plan        descriptor
}

// Build makes a plan. It is usual for some of the engines that cuDNN suggests to fail here.
func (c *Convolution) Build(e Engine) (*Plan, error) {
	b := &builder{library: c.handle.library}
	defer c.adopt(b)

	engine := b.create(kindEngine)
	set(b, engine, engineGraph, typeDescriptor, c.graph)
	set(b, engine, engineIndex, typeInt64, e.Index)
	c.onDevice(b, engine, engineDevice)
	b.finalize(engine)

	knobs := make([]descriptor, len(e.Knobs))
	for i, knob := range e.Knobs {
		knobs[i] = b.create(kindKnobChoice)
		set(b, knobs[i], knobType, typeKnobType, int32(knob[0]))
		set(b, knobs[i], knobValue, typeInt64, knob[1])
		b.finalize(knobs[i])
	}
	config := b.create(kindEngineConfig)
	set(b, config, configEngine, typeDescriptor, engine)
	set(b, config, configKnobs, typeDescriptor, knobs...)
	b.finalize(config)

	plan := b.create(kindPlan)
	set(b, plan, planConfig, typeDescriptor, config)
	if c.handle.handle != 0 {
		set(b, plan, planHandle, typeHandle, c.handle.handle)
	}
	c.onDevice(b, plan, planDevice)
	workspace := getOne[int64](b, b.finalize(plan), planWorkspace, typeInt64)
	if b.err != nil {
		return nil, fmt.Errorf("building cuDNN's %s for %s: %w", e, c.problem, b.err)
	}
	return &Plan{Engine: e, Workspace: int(workspace), convolution: c, plan: plan}, nil
}

func (c *Convolution) adopt(b *builder) { c.owned.made = append(c.owned.made, b.made...) }

// Bind returns a function that queues the plan on a handle's stream, with the operands at the
// given device addresses, in the order of Problem.Operands.
func (p *Plan) Bind(on *Handle, operands [3]uintptr, workspace uintptr) (func() error, error) {
	c := p.convolution
	b := &builder{library: c.handle.library}
	defer c.adopt(b)
	pack := b.create(kindVariantPack)
	set(b, pack, packIDs, typeInt64, operandID(0), operandID(1), operandID(2))
	set(b, pack, packPointers, typePointer, operands[:]...)
	set(b, pack, packWorkspace, typePointer, workspace)
	b.finalize(pack)
	if b.err != nil {
		return nil, fmt.Errorf("giving cuDNN the operands of %s: %w", c.problem, b.err)
	}
	library := c.handle.library
	return func() error {
		if err := library.call(library.execute, on.handle, uintptr(p.plan), uintptr(pack)); err != nil {
			return fmt.Errorf("running cuDNN's %s for %s: %w", p.Engine, c.problem, err)
		}
		return nil
	}, nil
}
