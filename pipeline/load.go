package pipeline

import (
	"os"

	"handoff/internal/pipeline/config"
)

// Config is a sweep's settings, with its grid and cases expanded and checked.
type Config struct{ sweep *config.Sweep }

// CommandGPUs returns the most GPUs that one of the config's commands reserves.
func (c *Config) CommandGPUs() int {
	_, gpus := c.sweep.Commands()
	return gpus
}

// Load reads a config from a file, or else the shipped config of that name. Each override has the
// form dotted.key=value.
func Load(name string, overrides ...string) (*Config, error) {
	src, err := config.Find(name)
	if err != nil {
		return nil, err
	}
	return load(src, overrides)
}

// Parse is Load for YAML that is in memory. The name appears in errors, and names the sweep unless
// the YAML does. Paths are relative to the working directory.
func Parse(name string, text []byte, overrides ...string) (*Config, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	return load(config.Source{Name: name, Dir: dir, Text: text}, overrides)
}

func load(src config.Source, overrides []string) (*Config, error) {
	sweep, err := config.Load(src, overrides)
	if err != nil {
		return nil, err
	}
	return &Config{sweep}, nil
}
