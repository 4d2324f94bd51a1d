//go:build !slim

package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
)

// errLeftOut is set in a build without the server.
var errLeftOut error

// Server is a running NATS server. Its only port is the MQTT one; NATS clients
// in this process reach it through InProcessConn.
type Server struct{ *server.Server }

// Start starts a server and waits until it listens.
func Start(o Options, log zerolog.Logger) (*Server, error) {
	const topicRoom = 128 << 10
	return Run(&server.Options{
		ServerName: o.Name, DontListen: true, NoSigs: true,
		JetStream: true, StoreDir: o.Dir, SyncAlways: true, DisableJetStreamBanner: true,
		MaxPayload: int32(o.MaxSize + topicRoom), // the caller keeps it under 64 MiB
		MQTT: server.MQTTOpts{
			Host: o.Host, Port: o.Port, Username: o.Username, Password: o.Password,
			TLSConfig: o.TLS, TLSTimeout: 20, AuthTimeout: 20, JSAPITimeout: 30 * time.Second,
		},
	}, log.With().Str("from", "embedded broker").Logger())
}

// Run starts a server with any options, and waits until it listens.
func Run(o *server.Options, log zerolog.Logger) (*Server, error) {
	s, err := server.NewServer(o)
	if err != nil {
		return nil, err
	}
	logger := &logger{log: log, fatal: make(chan error, 1)}
	s.SetLoggerV2(logger, false, false, false)
	s.Start()
	select {
	case err = <-logger.fatal:
	default:
		if !s.ReadyForConnections(time.Minute) {
			err = errors.New("it is not ready after a minute")
		}
	}
	running := &Server{s}
	if err != nil {
		running.Stop()
		return nil, err
	}
	return running, nil
}

// Stop stops the server and waits for it.
func (s *Server) Stop() {
	s.Shutdown()
	s.WaitForShutdown()
}

// rewind makes the sessions of absent clients resume with what is
// unacknowledged, as MQTT demands, and counts those messages. Left alone, NATS
// sends newer ones first and repeats the others half a minute later, which is
// also what happens if this fails.
func (s *Server) rewind(ctx context.Context) (count int) {
	conn, err := nats.Connect("", nats.InProcessServer(s.Server))
	if err != nil {
		return 0
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return 0
	}
	stream, err := js.Stream(ctx, "$MQTT_msgs")
	if err != nil {
		return 0 // no client has connected yet
	}
	for consumer := range stream.ListConsumers(ctx).Info() {
		if consumer.NumAckPending > 0 && !consumer.PushBound {
			if _, err := stream.ResetConsumer(ctx, consumer.Name); err == nil {
				count += consumer.NumAckPending
			}
		}
	}
	return count
}

// logger passes on what an operator can act on.
type logger struct {
	log   zerolog.Logger
	fatal chan error
}

func (l *logger) Noticef(format string, v ...any) { l.log.Debug().Msgf(format, v...) }
func (l *logger) Errorf(format string, v ...any)  { l.log.Warn().Msgf(format, v...) }
func (l *logger) Debugf(string, ...any)           {}
func (l *logger) Tracef(string, ...any)           {}

// Warnf leaves out the server's advice against the payload limit that we set.
func (l *logger) Warnf(format string, v ...any) {
	if !strings.HasPrefix(format, "Maximum payloads") {
		l.log.Warn().Msgf(format, v...)
	}
}

// Fatalf is how the server says that it cannot start.
func (l *logger) Fatalf(format string, v ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, v...):
	default:
		l.log.Error().Msgf(format, v...)
	}
}
