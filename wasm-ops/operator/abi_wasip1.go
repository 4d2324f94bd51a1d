package operator

import (
	"errors"
	"unsafe"
)

// A string argument crosses as a pointer and a length.

//go:wasmimport sluice_v1 input_size
func hostInputSize() uint32

//go:wasmimport sluice_v1 input_read
func hostInputRead(into *byte, size uint32) uint32

//go:wasmimport sluice_v1 param
func hostParam(name string, into *byte, size uint32) int32

//go:wasmimport sluice_v1 output
func hostOutput(data *byte, size uint32)

//go:wasmimport sluice_v1 fault
func hostFault(name, detail string)

//go:wasmimport sluice_v1 log
func hostLog(level Level, text string)

//go:wasmexport sluice_v1_run
func run() {
	input := make([]byte, hostInputSize())
	hostInputRead(unsafe.SliceData(input), uint32(len(input)))
	output, err := call(input)
	if f := FaultOf(err); f != nil {
		hostFault(f.Name, f.Detail)
		return
	}
	hostOutput(unsafe.SliceData(output), uint32(len(output)))
}

func call(input []byte) ([]byte, error) {
	if registered == nil {
		return nil, errors.New("the module has no operator; call operator.Register from init, not from main")
	}
	return registered(&Call{Input: input, Host: appliance{}})
}

type appliance struct{}

func (appliance) Param(name string) (string, bool) {
	size := hostParam(name, nil, 0)
	if size <= 0 {
		return "", size == 0
	}
	value := make([]byte, size)
	hostParam(name, &value[0], uint32(size))
	return unsafe.String(&value[0], size), true
}

func (appliance) Log(level Level, text string) { hostLog(level, text) }
