package deterministic

//go:wasmexport sluice_deterministic
func declare() {}
