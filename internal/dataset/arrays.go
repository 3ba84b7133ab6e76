package dataset

// Shape is that of an array for users with a value for each of some rows and each task. A single
// task has no axis.
func (i Info) Shape(rows int) []int {
	if len(i.Tasks) > 1 {
		return []int{rows, len(i.Tasks)}
	}
	return []int{rows}
}

// FileRows returns where each of some rows lies in its own file, the training file or the test file.
func (i Info) FileRows(ids []int32) []int64 {
	rows := make([]int64, len(ids))
	for at, id := range ids {
		if rows[at] = int64(id); int(id) >= i.TrainRows {
			rows[at] -= int64(i.TrainRows)
		}
	}
	return rows
}
