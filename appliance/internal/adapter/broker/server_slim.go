//go:build slim

package broker

import (
	"context"
	"errors"

	"github.com/rs/zerolog"
)

var errLeftOut = errors.New("this slim build has no embedded broker; use the full build, or a broker of its own with mqtt://")

// Server is never made in a slim build.
type Server struct{}

// Start says that the server was left out.
func Start(Options, zerolog.Logger) (*Server, error) { return nil, errLeftOut }

func (*Server) rewind(context.Context) int { return 0 }

// Stop does nothing.
func (*Server) Stop() {}
