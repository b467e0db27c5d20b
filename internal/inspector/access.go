package inspector

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// minTokenLength keeps a token from being guessed, since attempts are not limited.
const minTokenLength = 16

// Access says where the server listens, and whom it answers.
type Access struct {
	// Address is HOST:PORT. With no host it means every interface.
	Address string
	// Token is required unless the address is a loopback one.
	Token string
	// Hosts are the names by which browsers reach the server, besides localhost and its own address.
	Hosts []string
}

// Validate speaks of the command line's flags.
func (a Access) Validate() error {
	host, _, err := net.SplitHostPort(a.Address)
	switch {
	case err != nil:
		return fmt.Errorf("--http is %q, and must be HOST:PORT, such as localhost:8080", a.Address)
	case a.Token == "" && !isLoopback(host):
		return fmt.Errorf("--http %s can be reached from other machines: set ACTORVIEW_HTTP_TOKEN, or listen on localhost", a.Address)
	case a.Token != "" && len(a.Token) < minTokenLength:
		return fmt.Errorf("--http-token (ACTORVIEW_HTTP_TOKEN) must have at least %d characters", minTokenLength)
	}
	return nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return strings.Trim(address, "[]")
}

// ownHostOnly stops a web page whose own name was made to resolve to this server.
func (a Access) ownHostOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		own := append([]string{a.Address}, a.Hosts...)
		if local, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr); ok {
			own = append(own, local.String())
		}
		host := hostOf(r.Host)
		if host == "" || !isLoopback(host) && !slices.ContainsFunc(own, func(name string) bool { return strings.EqualFold(hostOf(name), host) }) {
			http.Error(w, "This is not the server's host name. If it should be, give it with --http-hosts.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// withToken takes the token as a bearer's, or as a password, for which a browser asks by itself.
func (a Access) withToken(next http.Handler) http.Handler {
	if a.Token == "" {
		return next
	}
	want := sha256.Sum256([]byte(a.Token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, token, _ := r.BasicAuth()
		if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
			token = bearer
		}
		if got := sha256.Sum256([]byte(token)); subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			w.Header().Set("WWW-Authenticate", `Basic realm="actorview"`)
			http.Error(w, "Give the token as the password, with any user name, or as a bearer token.", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// forScrapers lets the token stand in for the Host, which for a scraper is whatever its discovery found.
func (a Access) forScrapers(next http.Handler) http.Handler {
	if a.Token == "" {
		return a.ownHostOnly(next)
	}
	return a.withToken(next)
}
