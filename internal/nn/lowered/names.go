package lowered

// Name implements Op.
func (Conv) Name() string { return "conv" }

// Name implements Op.
func (ConvGradData) Name() string { return "conv_grad_data" }

// Name implements Op.
func (ConvGradWeights) Name() string { return "conv_grad_weights" }

// Name implements Op.
func (MatMul) Name() string { return "mat_mul" }

// Name implements Op.
func (MaxPool) Name() string { return "max_pool" }

// Name implements Op.
func (MaxPoolGrad) Name() string { return "max_pool_grad" }

// Name implements Op.
func (AvgPool) Name() string { return "avg_pool" }

// Name implements Op.
func (AvgPoolGrad) Name() string { return "avg_pool_grad" }

// Name implements Op.
func (Embedding) Name() string { return "embedding" }

// Name implements Op.
func (EmbeddingGrad) Name() string { return "embedding_grad" }

// Name implements Op.
func (Images) Name() string { return "images" }

// Name implements Op.
func (BatchStats) Name() string { return "batch_stats" }

// Name implements Op.
func (BatchNorm) Name() string { return "batch_norm" }

// Name implements Op.
func (BatchNormGradParams) Name() string { return "batch_norm_grad_params" }

// Name implements Op.
func (BatchNormGradData) Name() string { return "batch_norm_grad_data" }

// Name implements Op.
func (RunningStats) Name() string { return "running_stats" }

// Name implements Op.
func (Unary) Name() string { return "unary" }

// Name implements Op.
func (UnaryGrad) Name() string { return "unary_grad" }

// Name implements Op.
func (Binary) Name() string { return "binary" }

// Name implements Op.
func (Sum) Name() string { return "sum" }

// Name implements Op.
func (Broadcast) Name() string { return "broadcast" }

// Name implements Op.
func (Max) Name() string { return "max" }

// Name implements Op.
func (MaxGrad) Name() string { return "max_grad" }

// Name implements Op.
func (Rank) Name() string { return "rank" }

// Name implements Op.
func (Select) Name() string { return "select" }

// Name implements Op.
func (LogSoftmax) Name() string { return "log_softmax" }

// Name implements Op.
func (LogSoftmaxGrad) Name() string { return "log_softmax_grad" }

// Name implements Op.
func (Gather) Name() string { return "gather" }

// Name implements Op.
func (Scatter) Name() string { return "scatter" }

// Name implements Op.
func (Concat) Name() string { return "concat" }

// Name implements Op.
func (Slice) Name() string { return "slice" }

// Name implements Op.
func (Dropout) Name() string { return "dropout" }

// Name implements Op.
func (Optimize) Name() string { return "optimize" }

// Name implements Op.
func (Accumulate) Name() string { return "accumulate" }

// Name implements Op.
func (Track) Name() string { return "track" }
