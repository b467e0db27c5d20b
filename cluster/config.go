package cluster

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// DefaultListen is a free port on loopback.
const DefaultListen = "127.0.0.1:0"

// Config says how members reach each other. The zero Config serves members on one machine.
type Config struct {
	// Listen is the host and port of remoting. Without TLS the host must be a loopback address.
	Listen string
	// Advertise is the host and port at which the others reach this member, if not Listen.
	Advertise string
	// TLS turns on mutual TLS.
	TLS *TLS
}

// TLS is a member's identity, and whom it takes for a member.
type TLS struct {
	// Authorities sign the certificates of members. Whoever has one can ask about any view.
	Authorities *x509.CertPool
	// Certificate must name the advertised host, and serve for both server and client authentication.
	Certificate tls.Certificate
}

// LoadTLS reads PEM files.
func LoadTLS(caFile, certificateFile, keyFile string) (*TLS, error) {
	authorities, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("read the cluster's CA: %w", err)
	}
	t := &TLS{Authorities: x509.NewCertPool()}
	if !t.Authorities.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("read the cluster's CA: %s holds no PEM certificate", caFile)
	}
	if t.Certificate, err = tls.LoadX509KeyPair(certificateFile, keyFile); err != nil {
		return nil, fmt.Errorf("read the member's certificate and key: %w", err)
	}
	return t, nil
}

// Validate names the first setting that is malformed or unsafe.
func (c Config) Validate() error {
	listen, err := parseAddress(cmp.Or(c.Listen, DefaultListen))
	if err != nil {
		return fmt.Errorf("cluster: the address to listen on: %w", err)
	}
	advertised := listen
	if c.Advertise != "" {
		if advertised, err = parseAddress(c.Advertise); err != nil {
			return fmt.Errorf("cluster: the address to advertise: %w", err)
		}
		if advertised.port == 0 || listen.port == 0 {
			return errors.New("cluster: with an address to advertise, both it and the one to listen on need a port other than 0")
		}
	}
	switch {
	case c.TLS == nil && (!listen.isLoopback() || !advertised.isLoopback()):
		return errors.New("cluster: without mutual TLS, remoting is for a loopback address only, such as 127.0.0.1; give a CA, a certificate and a key")
	case advertised.isWildcard():
		return errors.New("cluster: other members cannot dial a wildcard; give an address to advertise")
	case c.TLS == nil:
		return nil
	}
	return c.TLS.validate(advertised.host)
}

// validate makes the checks that the other members will make.
func (t *TLS) validate(host string) error {
	if t.Authorities == nil || len(t.Certificate.Certificate) == 0 || t.Certificate.PrivateKey == nil {
		return errors.New("cluster: mutual TLS needs a CA, a certificate and a key")
	}
	var leaf *x509.Certificate
	options := x509.VerifyOptions{DNSName: host, Roots: t.Authorities, Intermediates: x509.NewCertPool()}
	for _, der := range t.Certificate.Certificate {
		certificate, err := x509.ParseCertificate(der)
		if err != nil {
			return fmt.Errorf("cluster: the member's certificate: %w", err)
		}
		leaf = cmp.Or(leaf, certificate)
		options.Intermediates.AddCert(certificate)
	}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		options.KeyUsages = []x509.ExtKeyUsage{usage}
		if _, err := leaf.Verify(options); err != nil {
			return fmt.Errorf("cluster: the member's certificate must be signed by the CA, name %s, and serve both a server and a client: %w", host, err)
		}
	}
	return nil
}

func (t *TLS) config() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{t.Certificate},
		RootCAs: t.Authorities, ClientCAs: t.Authorities, ClientAuth: tls.RequireAndVerifyClientCert,
	}
}

type address struct {
	host string
	port uint16
}

func parseAddress(text string) (address, error) {
	host, port, err := net.SplitHostPort(text)
	number, portErr := strconv.ParseUint(port, 10, 16)
	if err != nil || portErr != nil {
		return address{}, fmt.Errorf("%q is not HOST:PORT", text)
	}
	return address{host, uint16(number)}, nil
}

// isLoopback is false for every name, since a name can resolve to anything.
func (a address) isLoopback() bool {
	ip, err := netip.ParseAddr(a.host)
	return err == nil && ip.IsLoopback()
}

func (a address) isWildcard() bool {
	ip, err := netip.ParseAddr(a.host)
	return a.host == "" || err == nil && ip.IsUnspecified()
}

// bracketed is the host as Proto.Actor needs it, which adds the port with a bare colon.
func (a address) bracketed() string {
	if strings.Contains(a.host, ":") {
		return "[" + a.host + "]"
	}
	return a.host
}
