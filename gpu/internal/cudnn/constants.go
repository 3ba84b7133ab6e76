//go:build gpu

package cudnn

// These are the values of cudnn_graph.h, so that building needs no cuDNN. The test cuDNN is
// compiled against the real header, which holds them to it.

type descriptorKind uintptr

const (
	kindConvolution  descriptorKind = 1
	kindEngine       descriptorKind = 2
	kindEngineConfig descriptorKind = 3
	kindHeuristic    descriptorKind = 4
	kindPlan         descriptorKind = 5
	kindKnobChoice   descriptorKind = 7
	kindForward      descriptorKind = 10
	kindGradWeights  descriptorKind = 11
	kindGradData     descriptorKind = 12
	kindGraph        descriptorKind = 15
	kindVariantPack  descriptorKind = 16
	kindTensor       descriptorKind = 17
	kindDevice       descriptorKind = 38
)

type attribute uintptr

const (
	convolutionComputeType attribute = 100
	convolutionMode        attribute = 101
	convolutionDilations   attribute = 102
	convolutionStrides     attribute = 103
	convolutionPostPadding attribute = 104
	convolutionPrePadding  attribute = 105
	convolutionDimensions  attribute = 106
	heuristicMode          attribute = 200
	heuristicGraph         attribute = 201
	heuristicResults       attribute = 202
	heuristicDevice        attribute = 204
	configEngine           attribute = 300
	configKnobs            attribute = 302
	planHandle             attribute = 400
	planConfig             attribute = 401
	planWorkspace          attribute = 402
	planDevice             attribute = 407
	knobType               attribute = 600
	knobValue              attribute = 601
	forwardAlpha           attribute = 700
	forwardBeta            attribute = 701
	forwardConvolution     attribute = 702
	forwardW               attribute = 703
	forwardX               attribute = 704
	forwardY               attribute = 705
	gradDataAlpha          attribute = 706
	gradDataBeta           attribute = 707
	gradDataConvolution    attribute = 708
	gradDataW              attribute = 709
	gradDataDX             attribute = 710
	gradDataDY             attribute = 711
	gradWeightsAlpha       attribute = 712
	gradWeightsBeta        attribute = 713
	gradWeightsConvolution attribute = 714
	gradWeightsDW          attribute = 715
	gradWeightsX           attribute = 716
	gradWeightsDY          attribute = 717
	graphHandle            attribute = 800
	graphOperations        attribute = 801
	tensorAlignment        attribute = 900
	tensorDataType         attribute = 901
	tensorDimensions       attribute = 902
	tensorStrides          attribute = 903
	tensorID               attribute = 906
	packIDs                attribute = 1000
	packPointers           attribute = 1001
	packWorkspace          attribute = 1003
	engineGraph            attribute = 1300
	engineIndex            attribute = 1301
	engineNumericalNotes   attribute = 1303
	engineBehaviourNotes   attribute = 1305
	engineDevice           attribute = 1307
	deviceJSON             attribute = 2702
)

type elementType uintptr

const (
	typeHandle          elementType = 0
	typeDataType        elementType = 1
	typeInt64           elementType = 3
	typeFloat           elementType = 4
	typePointer         elementType = 6
	typeConvolutionMode elementType = 7
	typeHeuristicMode   elementType = 8
	typeKnobType        elementType = 9
	typeNumericalNote   elementType = 11
	typeDescriptor      elementType = 15
	typeBehaviourNote   elementType = 19
	typeChar            elementType = 24
)

// The members of C enumerations.
const (
	dataFloat    int32 = 0
	dataBFloat16 int32 = 9

	crossCorrelation int32 = 1

	heuristicFallback int32 = 2
	heuristicFast     int32 = 3

	noteTensorCore       int32 = 0
	noteDownConvert      int32 = 1
	noteReducedPrecision int32 = 2
	noteFFT              int32 = 3
	noteNondeterministic int32 = 4
	noteWinograd         int32 = 5

	noteRuntimeCompilation int32 = 0
)

// The most of each that is read from cuDNN.
const (
	maxConfigs = 64
	maxKnobs   = 64
	maxNotes   = 32
)
