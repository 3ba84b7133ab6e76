package loader

// FromTable returns a loader over examples that are in memory already. A row's ID is its position.
func FromTable(t *Table) *Loader { return &Loader{rows: sequence(t.Rows), resident: t} }

// Len returns the number of rows.
func (l *Loader) Len() int { return len(l.rows) }
