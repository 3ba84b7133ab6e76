package dataset

// LongTable names the parts of a table with a line for each row and expert. Any may be empty, if it has a usual name.
type LongTable struct {
	Row    string `yaml:"row"`
	Expert string `yaml:"expert"`
	Answer string `yaml:"answer"`
	// Name is what the table calls this expert, if the config calls them otherwise.
	Name string `yaml:"name"`
}
