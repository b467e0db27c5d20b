//go:build unix

package scaleout

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/actorview/actorview/cluster"
)

// dialMember connects to the site's first member.
func (s *site) dialMember(security credentials.TransportCredentials) remote.RemotingClient {
	conn, err := grpc.NewClient(s.roster().Live()[0].Address, grpc.WithTransportCredentials(security), grpc.WithNoProxy())
	require.NoError(s.T, err)
	s.T.Cleanup(func() { conn.Close() })
	return remote.NewRemotingClient(conn)
}

func TestRemotingTakesOnlyMembersMessages(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.defineTotals(1)
	member := s.run("a", "--cluster")
	address := s.roster().Live()[0].Address
	require.Regexp(t, `^127\.0\.0\.1:`, address)
	client := s.dialMember(insecure.NewCredentials())

	_, err := client.ListProcesses(s.Context(), &remote.ListProcessesRequest{})
	require.Equal(t, codes.Unimplemented, status.Code(err))
	_, err = client.GetProcessDiagnostics(s.Context(), &remote.GetProcessDiagnosticsRequest{})
	require.Equal(t, codes.Unimplemented, status.Code(err))

	send := func(batch *remote.MessageBatch) codes.Code {
		stream, err := client.Receive(s.Context())
		require.NoError(t, err)
		batch.Envelopes = []*remote.MessageEnvelope{{}}
		require.NoError(t, stream.Send(&remote.RemoteMessage{MessageType: &remote.RemoteMessage_MessageBatch{MessageBatch: batch}}))
		_, err = stream.Recv()
		return status.Code(err)
	}
	require.Equal(t, codes.PermissionDenied, send(&remote.MessageBatch{TypeNames: []string{"actor.Stop"}, Targets: []*actor.PID{actor.NewPID(address, "activator")}}))
	require.Equal(t, codes.InvalidArgument, send(&remote.MessageBatch{}), "its envelope has no target")

	late := s.launch("b", "--cluster", "--cluster-listen", address)
	require.Equal(t, 1, late.Wait())
	late.AwaitMessage("address already in use")

	s.order("p0")
	s.requireExact()
	stop(t, member)
}

// issue makes an authority, and a certificate for 127.0.0.1 with some usages. It returns the files of the CA, the certificate and the key.
func issue(t *testing.T, usages ...x509.ExtKeyUsage) []string {
	write := func(kind string, der []byte, err error) string {
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), "file.pem")
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	newKey := func() *ecdsa.PrivateKey {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		require.NoError(t, err)
		return key
	}
	signer, key, until := newKey(), newKey(), time.Now().Add(time.Hour)
	authority := &x509.Certificate{NotAfter: until, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	authority.Subject.CommonName = "authority"
	leaf := &x509.Certificate{NotAfter: until, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, ExtKeyUsage: usages}

	der, err := x509.CreateCertificate(rand.Reader, authority, authority, signer.Public(), signer)
	files := []string{write("CERTIFICATE", der, err)}
	der, err = x509.CreateCertificate(rand.Reader, leaf, authority, key.Public(), signer)
	files = append(files, write("CERTIFICATE", der, err))
	der, err = x509.MarshalPKCS8PrivateKey(key)
	return append(files, write("PRIVATE KEY", der, err))
}

func loadTLS(t *testing.T, files ...string) *cluster.TLS {
	loaded, err := cluster.LoadTLS(files[0], files[1], files[2])
	require.NoError(t, err)
	return loaded
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	files := issue(t, x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth)
	own, foreign := loadTLS(t, files...), loadTLS(t, issue(t, x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth)...)
	s.run("a", "--cluster", "--cluster-ca", files[0], "--cluster-cert", files[1], "--cluster-key", files[2])
	h := s.runHost(t, files...)
	s.awaitMembers(2)
	s.requireRemoting(h)
	h.stop()

	call := func(security credentials.TransportCredentials) codes.Code {
		_, err := s.dialMember(security).ListProcesses(s.Context(), &remote.ListProcessesRequest{})
		return status.Code(err)
	}
	as := func(certificates ...tls.Certificate) credentials.TransportCredentials {
		return credentials.NewTLS(&tls.Config{RootCAs: own.Authorities, Certificates: certificates})
	}
	require.Equal(t, codes.Unimplemented, call(as(own.Certificate)), "it gets as far as the call")
	require.Equal(t, codes.Unavailable, call(as()))
	require.Equal(t, codes.Unavailable, call(as(foreign.Certificate)))
	require.Equal(t, codes.Unavailable, call(insecure.NewCredentials()))
}

func TestACertificateThatOtherMembersWouldRefuse(t *testing.T) {
	t.Parallel()
	good := loadTLS(t, issue(t, x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth)...)
	serverOnly := loadTLS(t, issue(t, x509.ExtKeyUsageServerAuth)...)
	require.NoError(t, cluster.Config{Listen: ":7946", Advertise: "127.0.0.1:7946", TLS: good}.Validate())
	require.ErrorContains(t, cluster.Config{Listen: ":7946", Advertise: "member.example:7946", TLS: good}.Validate(), "wanted to match member.example")
	require.ErrorContains(t, cluster.Config{TLS: serverOnly}.Validate(), "incompatible key usage")
	require.ErrorContains(t, cluster.Config{TLS: &cluster.TLS{Authorities: serverOnly.Authorities, Certificate: good.Certificate}}.Validate(), "unknown authority")
}
