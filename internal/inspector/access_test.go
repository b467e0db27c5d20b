package inspector

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyLoopbackGoesWithoutAToken(t *testing.T) {
	for _, address := range []string{"localhost:80", "127.0.0.1:0", "[::1]:8080"} {
		require.NoError(t, Access{Address: address}.Validate())
	}
	for _, address := range []string{":8080", "0.0.0.0:8080", "[::]:8080", "192.0.2.1:8080", "localhost.example:8080"} {
		require.ErrorContains(t, Access{Address: address}.Validate(), "ACTORVIEW_HTTP_TOKEN")
		require.ErrorContains(t, Access{Address: address, Token: "short"}.Validate(), "at least 16")
		require.NoError(t, Access{Address: address, Token: "sixteen or more characters"}.Validate())
	}
	require.ErrorContains(t, Access{Address: "8080"}.Validate(), "HOST:PORT")
}
