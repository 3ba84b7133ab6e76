package npy

// Int64s widens class numbers and row numbers to the type that NumPy and PyTorch index with.
func Int64s(values []int32) []int64 {
	wide := make([]int64, len(values))
	for i, v := range values {
		wide[i] = int64(v)
	}
	return wide
}

// Narrow returns the values in single precision, if that holds each of them exactly.
func Narrow(values []float64) (narrow []float32, exact bool) {
	narrow = make([]float32, len(values))
	for i, v := range values {
		if narrow[i] = float32(v); float64(narrow[i]) != v {
			return nil, false
		}
	}
	return narrow, true
}

// Stack lays columns of equal length side by side, along a new last axis.
func Stack(columns [][]float64) []float64 {
	stacked := make([]float64, 0, len(columns)*len(columns[0]))
	for row := range columns[0] {
		for _, column := range columns {
			stacked = append(stacked, column[row])
		}
	}
	return stacked
}
