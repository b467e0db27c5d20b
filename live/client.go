package live

import (
	_ "embed"
	"net/http"
)

//go:embed client.mjs
var clientModule []byte

// ServeClient is an http.HandlerFunc that gives the JavaScript client to a page of any origin.
func ServeClient(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
	w.Header().Set("Access-Control-Allow-Origin", "*")
	_, _ = w.Write(clientModule) // The client may be gone.
}
