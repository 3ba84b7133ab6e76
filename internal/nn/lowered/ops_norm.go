package lowered

// BatchStats computes each channel's mean and biased variance. The variance must stay accurate when
// the mean is a hundred standard deviations from zero, which E[x^2] - E[x]^2 in float32 does not.
//
//	In:  x [Rows,C] a
//	Out: stats [2,C] f: the means, then the variances
type BatchStats struct{ Rows, C int }

// Norm holds what the three batch-norm ops share. With each channel's mean and variance in stats,
//
//	xhat = (x - mean) / sqrt(variance + Eps)
//	z    = gamma*xhat + beta + residual
//	y    = Act(z)
//	dz   = dy * Act'(z)
//
// Act is Identity, ReLU, ReLU6 or SiLU; with a residual, it is Identity or ReLU. The backward ops
// recompute z from x, unless they are given y, as they are when Act is ReLU and there was a
// residual: then dz is dy where y > 0, and 0 elsewhere.
type Norm struct {
	Rows, C int
	Eps     float32
	Act     Func
}

// BatchNorm computes y. In training, stats comes from BatchStats; in inference it is State.
//
//	In:  x [Rows,C] a, stats [2,C] f, gamma [C] f, beta [C] f, residual [Rows,C] a or None
//	Out: y [Rows,C] a
type BatchNorm struct{ Norm }

// BatchNormGradParams sums over rows: dgamma = sum(dz * xhat), dbeta = sum(dz).
//
//	In:  dy a, x a, stats f, gamma f, beta f, y a or None
//	Out: dgamma [C] f, dbeta [C] f
type BatchNormGradParams struct{ Norm }

// BatchNormGradData is the whole gradient with respect to x, through the batch's statistics too:
//
//	dx = gamma / sqrt(variance + Eps) * (dz - dbeta/Rows - xhat*dgamma/Rows)
//
// It also stores dz, which is the residual's gradient, if asked to.
//
//	In:  dy a, x a, stats f, gamma f, beta f, y a or None, dgamma f, dbeta f
//	Out: dx a, dz a or None
type BatchNormGradData struct{ Norm }

// RunningStats moves running statistics towards a batch's, making the variance unbiased:
//
//	running mean     += Momentum * (mean - running mean)
//	running variance += Momentum * (variance * Rows/max(Rows-1, 1) - running variance)
//
// It directly follows the BatchStats that it reads.
//
//	In:  stats [2,C] f, running [2,C] State
//	Out: running
type RunningStats struct {
	Rows, C  int
	Momentum float32
}
