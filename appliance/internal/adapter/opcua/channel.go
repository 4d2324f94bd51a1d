package opcua

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
	"github.com/gopcua/opcua/uapolicy"
	"github.com/gopcua/opcua/uasc"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/message"
)

// channelLife is how long the keys of a channel are used.
const channelLife = time.Hour

// channel is a TCP connection with its security. Once it has failed it stays closed.
type channel struct {
	secure  *uasc.SecureChannel
	timeout time.Duration
	// The library lets the server change config, so policy and server are what was agreed.
	config *uasc.Config
	policy string
	server []byte // its certificate

	// ctx ends with the channel, and its cause is why.
	ctx    context.Context
	fail   context.CancelCauseFunc
	closed chan struct{}
}

// openChannel connects, to an endpoint or else with no security.
func openChannel(ctx context.Context, url string, timeout time.Duration, e *ua.EndpointDescription, own *identity) (*channel, error) {
	if err := prepareLibrary(); err != nil {
		return nil, err
	}
	config := &uasc.Config{
		SecurityPolicyURI: ua.SecurityPolicyURINone,
		SecurityMode:      ua.MessageSecurityModeNone,
		Lifetime:          uint32(channelLife.Milliseconds()),
		RequestTimeout:    timeout,
	}
	if own != nil {
		config.SecurityPolicyURI = e.SecurityPolicyURI
		config.SecurityMode = e.SecurityMode
		config.RemoteCertificate = leafOf(e.ServerCertificate)
		config.Thumbprint = uapolicy.Thumbprint(e.ServerCertificate)
		config.Certificate = slices.Clip(own.certificate.Raw) // the library appends to it
		config.LocalKey = own.key
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := uacp.Dial(ctx, url)
	if err != nil {
		return nil, err
	}
	failures := make(chan error, 1)
	c := &channel{timeout: timeout, config: config, policy: config.SecurityPolicyURI, server: config.RemoteCertificate}
	c.secure, err = uasc.NewSecureChannel(url, conn, config, failures)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	c.ctx, c.fail = context.WithCancelCause(context.Background())
	c.closed = make(chan struct{})
	go c.closeOnFailure(conn, failures)
	defer context.AfterFunc(c.ctx, cancel)()
	if err := cmp.Or(c.secure.Open(ctx), c.checkSecurity()); err != nil {
		return nil, c.close(err)
	}
	return c, nil
}

func leafOf(chain []byte) []byte {
	leaf, err := uapolicy.ParseCertificate(chain)
	if err != nil {
		return nil
	}
	return leaf.Raw
}

func (c *channel) closeOnFailure(conn *uacp.Conn, failures <-chan error) {
	defer close(c.closed)
	for c.ctx.Err() == nil {
		select {
		case err := <-failures:
			if !concernsOneRequest(err) {
				c.fail(err)
			}
		case <-c.ctx.Done():
		}
	}
	hangUp := time.AfterFunc(time.Second, func() { conn.Close() }) // if the farewell cannot be written
	defer hangUp.Stop()
	c.secure.Close()
	conn.Close()
}

// concernsOneRequest picks out the faults that the library takes for the channel's, though it works on.
func concernsOneRequest(err error) bool {
	status, isStatus := err.(ua.StatusCode) //nolint:errorlint // one that is wrapped has ended the connection
	return isStatus && (status == ua.StatusBadSubscriptionIDInvalid || status == ua.StatusBadResponseTooLarge)
}

// close ends the channel, and returns the first reason that it had to.
func (c *channel) close(why error) error {
	c.fail(why)
	<-c.closed
	return context.Cause(c.ctx)
}

// checkSecurity refuses a channel that the other side has opened or renewed with another policy or certificate.
func (c *channel) checkSecurity() error {
	sameServer := c.server == nil || bytes.HasPrefix(c.config.RemoteCertificate, c.server)
	if c.config.SecurityPolicyURI != c.policy || !sameServer {
		return errors.New("the server has answered with other security than it offered")
	}
	return nil
}

// lostError is the failure of a request whose channel has ended.
type lostError struct{ cause error }

func (e lostError) Error() string { return describe(e.cause) }
func (e lostError) Unwrap() error { return e.cause }

// send makes a request. Its error is the server's ua.StatusCode, the context's, or a lostError.
func send[R ua.Response](ctx context.Context, c *channel, token *ua.NodeID, timeout time.Duration, request ua.Request) (R, error) {
	var response R
	if err := ctx.Err(); err != nil {
		return response, err
	}
	// The library breaks a channel if a context ends while it writes, so it has only the channel's.
	type outcome struct {
		response ua.Response
		err      error
	}
	done := make(chan outcome, 1)
	go func() {
		var o outcome
		o.err = c.secure.SendRequestWithTimeout(c.ctx, request, token, timeout, func(r ua.Response) error {
			o.response = r
			return c.checkSecurity()
		})
		done <- o
	}()
	var o outcome
	select {
	case o = <-done:
	case <-ctx.Done():
		return response, ctx.Err()
	}
	response, expected := o.response.(R)
	status, refused := o.err.(ua.StatusCode) //nolint:errorlint // the library does not wrap the server's answer
	switch {
	case o.err == nil && expected:
		return response, nil
	case o.err == nil:
		c.fail(fmt.Errorf("the server has answered with a %T", o.response))
	case status == ua.StatusBadTimeout && o.response == nil:
		c.fail(fmt.Errorf("the server does not answer within %s", timeout))
	case refused && (o.response != nil || concernsOneRequest(status)) && !endsSession(status):
		return response, status
	default:
		c.fail(o.err)
	}
	return response, lostError{context.Cause(c.ctx)}
}

func endsSession(status ua.StatusCode) bool {
	return status == ua.StatusBadSessionIDInvalid || status == ua.StatusBadSessionClosed || status == ua.StatusBadSessionNotActivated
}

// statusName returns the specification's name of a status, such as BadNodeIdUnknown.
func statusName(status ua.StatusCode) string {
	const codeBits = 0xFFFF0000
	if status&codeBits == 0 {
		return "Good"
	}
	known, ok := ua.StatusCodes[status&codeBits]
	if !ok {
		return fmt.Sprintf("0x%08X", uint32(status))
	}
	return specificationName(strings.TrimPrefix(known.Name, "Status"))
}

var initialisms = strings.NewReplacer("ID", "Id", "URI", "Uri", "URL", "Url", "TCP", "Tcp")

// specificationName undoes the library's spelling of a name in the manner of Go.
func specificationName(name string) string { return initialisms.Replace(name) }

func isBad(status ua.StatusCode) bool { return status>>31 == 1 }

// describe gives an error in a user's words.
func describe(err error) string {
	if refusal, ok := errors.AsType[*uacp.Error](err); ok {
		return strings.TrimSuffix(statusName(ua.StatusCode(refusal.ErrorCode))+": "+refusal.Reason, ": ")
	}
	if status, ok := err.(ua.StatusCode); ok { //nolint:errorlint // a wrapper has its own words
		return statusName(status)
	}
	if errors.Is(err, io.EOF) {
		return "the server has closed the connection"
	}
	text, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "opcua: sechan: "), " &") // the library dumps its cause after that
	return text
}

// blame turns the error of a request into a fault.
func blame(err error) error {
	if _, isFault := errors.AsType[*message.Fault](err); isFault || err == nil {
		return err
	}
	status, refused := err.(ua.StatusCode) //nolint:errorlint // one in a lostError is not the request's
	passing := []ua.StatusCode{
		ua.StatusBadTimeout, ua.StatusBadShutdown, ua.StatusBadServerHalted, ua.StatusBadServerNotConnected, ua.StatusBadTCPServerTooBusy,
		ua.StatusBadCommunicationError, ua.StatusBadNoCommunication, ua.StatusBadNotConnected, ua.StatusBadResourceUnavailable,
	}
	switch {
	case !refused:
		return &message.Fault{Name: message.Unreachable, Detail: describe(err)}
	case slices.Contains(passing, status):
		return &message.Fault{Name: message.Unreachable, Detail: describe(err), Blame: message.OnReceiver}
	}
	return adapter.Rejectf("%s", describe(err))
}
