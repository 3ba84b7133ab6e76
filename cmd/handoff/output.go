package main

import "handoff/internal/command"

var (
	addJSONFlag   = command.JSONFlag
	printJSON     = command.PrintJSON
	errJobsFailed = command.ErrJobsFailed
)
