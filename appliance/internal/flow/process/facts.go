package process

import "slices"

// Names is a sorted set of variable names. Nothing changes it, so sets may share their memory.
type Names []string

// Has reports whether the set holds name.
func (n Names) Has(name string) bool {
	_, found := slices.BinarySearch(n, name)
	return found
}

// With is the union of the set and names.
func (n Names) With(names ...string) Names {
	all := slices.Clip(n) // so that the first insertion copies it
	for i, name := range names {
		at, found := slices.BinarySearch(all, name)
		if !found {
			all = slices.Insert(slices.Grow(all, len(names)-i), at, name)
		}
	}
	return all
}

// Without is the set less names.
func (n Names) Without(names ...string) Names {
	return n.except(func(name string) bool { return slices.Contains(names, name) })
}

// Common is the intersection of two sets.
func (n Names) Common(other Names) Names {
	return n.except(func(name string) bool { return !other.Has(name) })
}

func (n Names) except(drops func(string) bool) Names {
	if !slices.ContainsFunc(n, drops) {
		return slices.Clip(n)
	}
	return slices.DeleteFunc(slices.Clone(n), drops)
}

// Facts say what steps read and write and what they may do. They err on the
// safe side.
type Facts struct {
	// Reads may be read with the value that they had before the steps. Setting a
	// part of a message reads the rest of it.
	Reads Names
	// Parses are those of Reads that may be read as a tree. Doing so fails with
	// malformed, or is known not to from then on.
	Parses Names
	// Writes may be changed; Kills are replaced whenever the steps run to their end.
	Writes, Kills Names
	// Unread are those of Writes that may be left with bytes that nobody has
	// parsed yet.
	Unread Names

	// Effects is set for anything that outlasts the variables: a send, a reply,
	// an invoke, a log line, a delay or a durable change.
	Effects bool
	// Waits is set for an invoke or a delay.
	Waits bool
	// Durable is set if $state is used or an aggregate is reached.
	Durable bool
	// Deterministic steps give equal results for equal Reads.
	Deterministic bool
	// Total steps cannot fail, given that Parses are well-formed and that no
	// limit on resources is reached.
	Total bool
	// Leaves is set if a filter or a stop may skip what follows, without a fault.
	Leaves bool
	// Ends is set if what follows is never reached.
	Ends bool
}

func nothing() Facts { return Facts{Deterministic: true, Total: true} }

// FactsOf returns the facts of steps that run one after the other.
func FactsOf(steps ...Step) Facts { return new(analysis).block(steps) }

// Facts returns the facts of evaluating e, which may be nil.
func (e *Expr) Facts() Facts {
	f := nothing()
	if e != nil {
		f.Reads = e.Reads()
		f.Parses = f.Reads.Without(VarMeta, VarSettings, VarState, VarFault)
		f.Durable = f.Reads.Has(VarState)
		f.Deterministic = e.Deterministic
		f.Total = e.Total && !f.Durable
	}
	return f
}

// then gives the facts of f followed by g.
func (f Facts) then(g Facts) Facts {
	later := g
	later.Reads = g.Reads.Without(f.Kills...)
	later.Parses = g.Parses.Without(f.Kills...)
	both := f.or(later)
	both.Kills = f.Kills.With(g.Kills...)
	both.Unread = f.Unread.Without(g.Kills...).With(g.Unread...)
	both.Total = both.Total && len(g.Parses.Common(f.Unread)) == 0
	both.Ends = f.Ends || g.Ends
	return both
}

// or gives the facts of running one of f and g.
func (f Facts) or(g Facts) Facts {
	return Facts{
		Reads:         f.Reads.With(g.Reads...),
		Parses:        f.Parses.With(g.Parses...),
		Writes:        f.Writes.With(g.Writes...),
		Kills:         f.Kills.Common(g.Kills),
		Unread:        f.Unread.With(g.Unread...),
		Effects:       f.Effects || g.Effects,
		Waits:         f.Waits || g.Waits,
		Durable:       f.Durable || g.Durable,
		Deterministic: f.Deterministic && g.Deterministic,
		Total:         f.Total && g.Total,
		Leaves:        f.Leaves || g.Leaves,
		Ends:          f.Ends && g.Ends,
	}
}

// maybe gives the facts of steps that may be skipped, or left halfway.
func (f Facts) maybe() Facts { return f.or(nothing()) }

// binding hides variables that have a value of their own inside the steps.
func (f Facts) binding(names ...string) Facts {
	f.Reads = f.Reads.Without(names...)
	f.Parses = f.Parses.Without(names...)
	f.Writes = f.Writes.Without(names...)
	f.Kills = f.Kills.Without(names...)
	f.Unread = f.Unread.Without(names...)
	return f
}

// isolated gives the facts of steps whose variables are thrown away.
func (f Facts) isolated() Facts {
	f.Writes = f.Writes.Common(Names{VarState})
	f.Kills = nil
	f.Unread = nil
	return f
}

// sealed gives the facts of steps that share only the ambient variables.
func (f Facts) sealed() Facts {
	f.Reads = f.Reads.Common(Names{VarMeta, VarSettings, VarState})
	f.Parses = nil
	return f.isolated()
}

func reading(name string, parse bool) Facts {
	f := nothing()
	if name != "" {
		f.Reads = Names{name}
		f.Durable = name == VarState
		if parse && !ambient(name) {
			f.Parses = f.Reads
		}
	}
	return f
}

func replacing(name string, unread bool) Facts {
	f := nothing()
	f.Writes = Names{name}
	f.Kills = Names{name}
	if unread {
		f.Unread = f.Writes
	}
	return f
}

// updating gives the facts of changing parts of a variable's message.
func updating(name string) Facts {
	f := reading(name, true)
	f.Writes = Names{name}
	return f
}

// evaluating gives the facts of all of a step's expressions.
func evaluating(step Step) Facts {
	f := nothing()
	for _, e := range Exprs(step) {
		f = f.then((*e).Facts())
	}
	return f
}
