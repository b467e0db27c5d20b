package cluster

import (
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
