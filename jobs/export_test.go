package jobs

var EveryKind = everyKind
