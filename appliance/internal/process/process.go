// Package process owns the language of processes: it reads a process's YAML
// into a checked tree of steps. The tree is plain data that can be copied,
// rewritten and printed, and each step states what it reads, writes and may do.
package process

import (
	"github.com/sluice/sluice/appliance/internal/diag"
	"github.com/sluice/sluice/appliance/internal/xpath/ir"
)

// Process is a checked process.
type Process struct {
	Name string
	Pos  diag.Pos
	// Receives is empty for a subprocess.
	Receives []Receive
	Trigger  Trigger
	// Replies is set if some path reaches a reply step.
	Replies bool
	// Durable is set if it uses $state or aggregates, even in a subprocess.
	Durable bool
}

// Receive is one source of a process's messages.
type Receive struct {
	Pos diag.Pos
	// From names the connection; it is "" for every and cron.
	From string
	// As names the variable that holds this entry's part of a join.
	As string
	// Key is this entry's key in a join.
	Key *Expr
}

// Expr is a checked XPath expression. It is never changed, so copies of a tree
// share it.
type Expr struct {
	Source string
	Pos    diag.Pos
	IR     ir.Expr
}
