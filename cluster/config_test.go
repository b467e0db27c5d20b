package cluster

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestValidate(t *testing.T) {
	for _, c := range []struct {
		config Config
		want   string
	}{
		{Config{}, ""},
		{Config{Listen: "[::1]:7946"}, ""},
		{Config{Listen: "127.0.0.1:7946", Advertise: "127.0.0.1:7947"}, ""},
		{Config{Listen: "7946"}, "not HOST:PORT"},
		{Config{Listen: "127.0.0.1:70000"}, "not HOST:PORT"},
		{Config{Advertise: "127.0.0.1:7946"}, "a port other than 0"},
		{Config{Listen: ":7946"}, "without mutual TLS"},
		{Config{Listen: "0.0.0.0:7946", Advertise: "127.0.0.1:7946"}, "without mutual TLS"},
		{Config{Listen: "localhost:7946"}, "without mutual TLS"},
		{Config{Listen: "127.0.0.1:7946", Advertise: "member.example:7946"}, "without mutual TLS"},
		{Config{Listen: "[::]:7946", TLS: &TLS{}}, "give an address to advertise"},
		{Config{TLS: &TLS{}}, "needs a CA, a certificate and a key"},
	} {
		if err := c.config.Validate(); c.want == "" {
			require.NoError(t, err, "%+v", c.config)
		} else {
			require.ErrorContains(t, err, c.want, "%+v", c.config)
		}
	}
}

func TestPlaintextDialsOnlyLoopbackAddresses(t *testing.T) {
	listener, err := net.Listen("tcp", DefaultListen)
	require.NoError(t, err)
	defer listener.Close()
	conn, err := Config{}.dial(t.Context(), listener.Addr().String())
	require.NoError(t, err)
	require.NoError(t, conn.Close())

	_, err = Config{}.dial(t.Context(), strings.Replace(listener.Addr().String(), "127.0.0.1", "localhost", 1))
	require.ErrorContains(t, err, "not a loopback address")
}
