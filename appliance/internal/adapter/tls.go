package adapter

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/sluice/sluice/appliance/internal/diag"
	"github.com/sluice/sluice/appliance/internal/site"
)

// TLS is what a connection says about certificates. The files are the device's.
type TLS struct {
	CA, Cert, Key string
	Insecure      bool
}

// PEMFile is the name of a file with certificates or a key.
func PEMFile() site.Type[string] {
	return site.DeviceFile("a PEM file", func(content []byte) error {
		if !bytes.Contains(content, []byte("-----BEGIN ")) {
			return errors.New("it is not in PEM, the text that starts with -----BEGIN; convert a DER or PKCS #12 file with openssl")
		}
		return nil
	})
}

// CertificateFields declares the keys of this device's own certificate.
func CertificateFields() []site.Field[TLS] {
	file := PEMFile()
	return []site.Field[TLS]{
		site.Key("cert", file, func(t *TLS) *string { return &t.Cert }, "The certificate that this device shows, followed by its chain."),
		site.Key("key", file, func(t *TLS) *string { return &t.Key }, "The certificate's private key, unless it is in the same file."),
	}
}

// TLSFields declares the keys of a connection that may use TLS.
func TLSFields() []site.Field[TLS] {
	return append(
		CertificateFields(),
		site.Key(
			"ca",
			PEMFile(),
			func(t *TLS) *string { return &t.CA },
			"The authorities that may sign the other side's certificate. The default is the system's.",
		),
		site.Key(
			"insecure",
			site.Bool(),
			func(t *TLS) *bool { return &t.Insecure },
			"Accept any certificate from the server. Only for trying things out.",
		),
	)
}

// Check reports certificates on a connection whose URL would not use them.
func (t TLS) Check(d *site.Decoder, c *site.Connection, secure bool) {
	if t != (TLS{}) && !secure {
		d.Errorf(c.Node.PosOf("url"), "%q has TLS keys, but %s:// is not encrypted; use %[2]ss://", c.Name, c.URL.Scheme)
	}
	if t.Key != "" && t.Cert == "" {
		d.Errorf(c.Node.PosOf("key"), "a key needs its cert")
	}
}

// Certificate reads this device's certificate and its key.
func (t TLS) Certificate(s *site.Site) (tls.Certificate, error) {
	return tls.LoadX509KeyPair(s.Path(t.Cert), s.Path(cmp.Or(t.Key, t.Cert)))
}

func (t TLS) authorities(s *site.Site) (*x509.CertPool, error) {
	pem, err := os.ReadFile(s.Path(t.CA))
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", t.CA)
	}
	return pool, nil
}

// Config reads the files. The result serves a client and a server alike, and each
// handshake shows the certificate that the files hold at that time.
func (t TLS) Config(s *site.Site, c *site.Connection) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: t.Insecure} // the user asked for it
	if t.CA != "" {
		var err error
		config.RootCAs, err = t.authorities(s)
		if err != nil {
			return nil, diag.Errorf(c.Node.PosOf("ca"), "cannot use the ca of %q: %w", c.Name, err)
		}
		certificatesInUse.add(s, certificateFile{name: t.CA, authorities: true})
	}
	if t.Cert != "" {
		if err := t.Show(s, config); err != nil {
			return nil, diag.Errorf(c.Node.PosOf("cert"), "cannot use the cert and key of %q: %w", c.Name, err)
		}
	}
	return config, nil
}

// Show has each handshake of a configuration show the certificate that the files hold at that time.
func (t TLS) Show(s *site.Site, config *tls.Config) error {
	pair := &reloaded[*tls.Certificate]{paths: []string{s.Path(t.Cert), s.Path(cmp.Or(t.Key, t.Cert))}}
	pair.load = func() (*tls.Certificate, error) {
		loaded, err := t.Certificate(s)
		return &loaded, err
	}
	if _, err := pair.get(); err != nil {
		return err
	}
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair.get() }
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair.get() }
	certificatesInUse.add(s, certificateFile{name: t.Cert})
	return nil
}

// Roots returns a function that gives the authorities as the file has them at that
// time, for a client that makes a configuration for each attempt. It is nil without a ca.
func (t TLS) Roots(s *site.Site) func() *x509.CertPool {
	if t.CA == "" {
		return nil
	}
	roots := &reloaded[*x509.CertPool]{paths: []string{s.Path(t.CA)}, load: func() (*x509.CertPool, error) { return t.authorities(s) }}
	current := func() *x509.CertPool {
		pool, err := roots.get()
		if err != nil {
			return x509.NewCertPool() // nil would trust the system's
		}
		return pool
	}
	current()
	return current
}

// reloaded is what some files hold. While they cannot be used, as between the
// writing of a certificate and that of its key, it is what they held before.
type reloaded[T comparable] struct {
	paths []string
	load  func() (T, error)

	mu    sync.Mutex
	seen  []fs.FileInfo
	value T
}

func (r *reloaded[T]) get() (T, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := make([]fs.FileInfo, len(r.paths))
	for i, path := range r.paths {
		now[i], _ = os.Stat(path) // load says what is wrong
	}
	if slices.EqualFunc(now, r.seen, unchanged) {
		return r.value, nil
	}
	var none T
	value, err := r.load()
	if err == nil {
		r.seen, r.value = now, value
	} else if r.value == none {
		return none, err
	}
	return r.value, nil
}

func unchanged(a, b fs.FileInfo) bool {
	return a != nil && b != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// Explain adds the usual remedy to an error about a server's certificate.
func Explain(err error) error {
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Errorf("%w; name its authority with ca", err)
	}
	return err
}
