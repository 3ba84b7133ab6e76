package main

import "github.com/spf13/cobra"

func resultCommands() []*cobra.Command { return nil }
