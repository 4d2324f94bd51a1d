package opcua

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"github.com/sluice/sluice/appliance/internal/adapter"
)

const (
	// sessionLife is how long the server is asked to keep a session whose link is down.
	sessionLife = 2 * time.Minute
	// watchEvery is how often a link is checked.
	watchEvery = 3 * time.Second
	// The pause between attempts to connect doubles from the first to the last.
	firstPause, lastPause = 250 * time.Millisecond, 5 * time.Second
)

var errLoggedOut = errors.New("the connection is closed")

// session is what the server keeps for us. It may outlast several links.
type session struct {
	token *ua.NodeID
	nonce []byte // the server's last

	mu            sync.Mutex
	subscriptions map[uint32]*subscription
	acks          []*ua.SubscriptionAcknowledgement
	// changed signals that a subscription is new, or has room again.
	changed chan struct{}
}

// link is a session on a channel, and what has been learnt of the server over it.
type link struct {
	*channel
	session    *session
	namespaces atomic.Pointer[namespaces]
	// batch is how many operations go into one request.
	batch atomic.Int32
	types typeCache
	// published is when a request for a notification was last answered, or nil.
	published atomic.Pointer[time.Time]
}

func call[R ua.Response](ctx context.Context, l *link, request ua.Request) (R, error) {
	return send[R](ctx, l.channel, l.session.token, l.timeout, request)
}

// connect returns the connection's link, and makes one if there is none. All its users share it.
func (c *connection) connect(ctx context.Context) (*link, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, adapter.Down(errors.New("still connecting"))
	}
	switch {
	case c.ctx.Err() != nil:
		return nil, adapter.ErrClosed
	case c.link != nil && c.link.ctx.Err() == nil:
		return c.link, nil
	case time.Now().Before(c.retry):
		return nil, c.failure
	}
	var last *session
	if c.link != nil {
		last = c.link.session
	}
	l, err := c.dial(ctx, last)
	if err != nil {
		c.pause = min(max(2*c.pause, firstPause), lastPause)
		c.retry = time.Now().Add(c.pause)
		c.failure = adapter.Down(errors.New(describe(err)))
		return nil, c.failure
	}
	c.link = l
	c.pause = 0
	c.running.Go(l.watch)
	c.running.Go(l.publish)
	if c.env.Up != nil {
		c.env.Up()
	}
	return l, nil
}

// Probe implements adapter.Prober. It keeps no session, of which a controller has few.
func (c *connection) Probe(ctx context.Context) error {
	select {
	case c.turn <- struct{}{}:
	case <-ctx.Done():
		return nil // whoever is connecting reports how that went
	}
	used := c.link != nil || c.failure != nil
	<-c.turn
	if used {
		_, err := c.connect(ctx)
		return err
	}
	l, err := c.dial(ctx, nil)
	if err != nil {
		return adapter.Down(errors.New(describe(err)))
	}
	l.logOut()
	return nil
}

// dial makes a link. It goes on with the last session, unless that is nil or the server has forgotten it.
func (c *connection) dial(ctx context.Context, last *session) (*link, error) {
	endpoint, err := c.discover(ctx)
	if err != nil {
		return nil, err
	}
	var own *identity
	if c.Security != unsecured {
		// It is made first, so that it can be taken to the server along with the server's fingerprint.
		own, err = c.identity()
		if err := cmp.Or(err, c.trust.verify(endpoint.ServerCertificate)); err != nil {
			return nil, err
		}
	}
	if last != nil {
		if l, err := c.logIn(ctx, endpoint, own, last); err == nil {
			return l, nil
		}
	}
	l, err := c.logIn(ctx, endpoint, own, nil)
	if err != nil && own != nil && mayDistrustUs(err) {
		err = fmt.Errorf("%s; the server may have to be told to trust this device's certificate, %s", describe(err), own.file)
	}
	return l, err
}

func mayDistrustUs(err error) bool {
	cause := describe(err)
	return errors.Is(err, io.EOF) || strings.HasPrefix(cause, "BadSecurityChecksFailed") || strings.HasPrefix(cause, "BadCertificate")
}

// discover asks for the server's endpoints. The answer has no security, so nothing in it is believed yet.
func (c *connection) discover(ctx context.Context) (*ua.EndpointDescription, error) {
	plain, err := openChannel(ctx, c.url, c.Timeout, nil, nil)
	if err != nil {
		return nil, err
	}
	defer plain.close(errLoggedOut)
	response, err := send[*ua.GetEndpointsResponse](ctx, plain, nil, c.Timeout, &ua.GetEndpointsRequest{EndpointURL: c.url})
	if err != nil {
		return nil, err
	}
	return c.chooseEndpoint(response.Endpoints)
}

// logIn opens a channel, and activates a session on it: a new one if s is nil.
func (c *connection) logIn(ctx context.Context, endpoint *ua.EndpointDescription, own *identity, s *session) (*link, error) {
	secure, err := openChannel(ctx, c.url, c.Timeout, endpoint, own)
	if err != nil {
		return nil, err
	}
	l := &link{channel: secure, session: s}
	l.batch.Store(largestBatch)
	if s == nil {
		if err := c.createSession(ctx, l, endpoint, own); err != nil {
			return nil, l.close(err)
		}
	}
	err = c.activate(ctx, l, endpoint)
	if err == nil {
		err = l.readNamespaces(ctx)
	}
	if err != nil {
		l.logOut()
		return nil, err
	}
	return l, nil
}

// createSession gives the link a session, and has the server prove who it is.
func (c *connection) createSession(ctx context.Context, l *link, endpoint *ua.EndpointDescription, own *identity) error {
	device := c.env.Site.Device
	request := &ua.CreateSessionRequest{
		ClientDescription: &ua.ApplicationDescription{
			ApplicationURI:  "urn:sluice:" + device,
			ProductURI:      "urn:sluice",
			ApplicationName: ua.NewLocalizedText("Sluice " + device),
			ApplicationType: ua.ApplicationTypeClient,
		},
		EndpointURL:             c.url,
		SessionName:             "sluice " + device + " " + c.name,
		ClientNonce:             make([]byte, 32),
		RequestedSessionTimeout: float64(sessionLife.Milliseconds()),
	}
	rand.Read(request.ClientNonce)
	if own != nil {
		request.ClientCertificate = own.certificate.Raw
		request.ClientDescription.ApplicationURI = own.certificate.URIs[0].String()
	}
	created, err := send[*ua.CreateSessionResponse](ctx, l.channel, nil, l.timeout, request)
	if err != nil {
		return err
	}
	l.session = &session{
		token:         created.AuthenticationToken,
		nonce:         created.ServerNonce,
		subscriptions: map[uint32]*subscription{},
		changed:       make(chan struct{}, 1),
	}
	if own == nil {
		return nil
	}
	if err := l.secure.VerifySessionSignature(l.server, request.ClientNonce, created.ServerSignature.Signature); err != nil {
		return fmt.Errorf("the server cannot prove that its certificate is its own: %w", err)
	}
	confirmed, err := c.chooseEndpoint(created.ServerEndpoints)
	if err == nil && confirmed.SecurityPolicyURI != endpoint.SecurityPolicyURI {
		return errors.New("the server's list of endpoints was changed on its way")
	}
	return nil
}

func (c *connection) activate(ctx context.Context, l *link, endpoint *ua.EndpointDescription) error {
	user, err := c.userToken(l, endpoint)
	if err != nil {
		return err
	}
	signature, algorithm, err := l.secure.NewSessionSignature(bytes.Clone(l.server), l.session.nonce)
	if err != nil {
		return err
	}
	activated, err := call[*ua.ActivateSessionResponse](ctx, l, &ua.ActivateSessionRequest{
		ClientSignature:    &ua.SignatureData{Algorithm: algorithm, Signature: signature},
		LocaleIDs:          []string{"en"},
		UserIdentityToken:  user,
		UserTokenSignature: &ua.SignatureData{},
	})
	if _, lost := errors.AsType[lostError](err); err != nil && !lost && ctx.Err() == nil {
		return fmt.Errorf("the server refuses the login of %s: %s", cmp.Or(c.Username, "an anonymous user"), describe(err))
	}
	if err == nil {
		l.session.nonce = activated.ServerNonce
	}
	return err
}

func (c *connection) userToken(l *link, endpoint *ua.EndpointDescription) (*ua.ExtensionObject, error) {
	wanted := ua.UserTokenTypeUserName
	missing := errors.New("the server takes no user names")
	if c.Username == "" {
		wanted = ua.UserTokenTypeAnonymous
		missing = errors.New("the server lets no one in anonymously; give a username and a password")
	}
	var policy *ua.UserTokenPolicy
	for _, offered := range endpoint.UserIdentityTokens {
		if offered.TokenType == wanted && (policy == nil || isGood(offered.SecurityPolicyURI) && !isGood(policy.SecurityPolicyURI)) {
			policy = offered
		}
	}
	switch {
	case policy == nil:
		return nil, missing
	case c.Username == "":
		return ua.NewExtensionObject(&ua.AnonymousIdentityToken{PolicyID: policy.PolicyID}), nil
	case c.Security == signed && policy.SecurityPolicyURI == ua.SecurityPolicyURINone:
		return nil, errors.New("the server wants the password in the clear; use security: encrypt")
	}
	nonce := l.session.nonce
	password, algorithm, err := l.secure.EncryptUserPassword(policy.SecurityPolicyURI, c.Password, endpoint.ServerCertificate, nonce)
	token := &ua.UserNameIdentityToken{PolicyID: policy.PolicyID, UserName: c.Username, Password: password, EncryptionAlgorithm: algorithm}
	return ua.NewExtensionObject(token), err
}

func isGood(policyURI string) bool {
	return slices.Contains(goodPolicies, strings.TrimPrefix(policyURI, ua.SecurityPolicyURIPrefix))
}

// logOut ends the session, as far as the server can still be told, and the channel.
func (l *link) logOut() {
	ctx, cancel := context.WithTimeout(l.ctx, 2*time.Second)
	defer cancel()
	_, _ = call[*ua.CloseSessionResponse](ctx, l, &ua.CloseSessionRequest{DeleteSubscriptions: true}) // or it times out there
	_ = l.close(errLoggedOut)
}

// watch keeps the session alive, and ends the link if the server falls silent.
// It reads the namespaces, to which a server may add at any time.
func (l *link) watch() {
	for adapter.Sleep(l.ctx, watchEvery) {
		if err := l.readNamespaces(l.ctx); err != nil {
			l.fail(err)
		}
	}
	<-l.closed
}

func (l *link) readNamespaces(ctx context.Context) error {
	values, err := l.attributes(ctx, ua.NewNumericNodeID(0, id.Server_NamespaceArray), ua.AttributeIDValue)
	if err != nil {
		return err
	}
	list, _ := values[0].Value.Value().([]string)
	known := l.namespaces.Load()
	if known != nil && (len(list) < len(*known) || !slices.Equal(list[:len(*known)], *known)) {
		return errors.New("the server has renumbered its namespaces")
	}
	if known == nil || len(list) > len(*known) {
		l.namespaces.Store(new(namespaces(list)))
	}
	return nil
}
