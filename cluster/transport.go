package cluster

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	// pingEvery is gRPC's least. It ends the connections to a member that is frozen or cut off.
	pingEvery = 10 * time.Second
	// maxMessageBytes has room for a reply that names a million upstream views.
	maxMessageBytes = 128 << 20
)

// allowedTypes are all that members send: BSON in a wrapper, and word that no one took it.
var allowedTypes = []string{
	string(proto.MessageName(&wrapperspb.BytesValue{})),
	string(proto.MessageName(&actor.DeadLetterResponse{})),
}

// remoting returns Proto.Actor's settings for a valid config. Its streams end with ctx.
func (c Config) remoting(ctx context.Context) *remote.Config {
	listen, _ := parseAddress(cmp.Or(c.Listen, DefaultListen))
	security := insecure.NewCredentials()
	if c.TLS != nil {
		security = credentials.NewTLS(c.TLS.config())
	}
	// Proto.Actor opens its streams with no context, and can wait on one for ever.
	untilClosed := func(_ context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
		return open(ctx, desc, conn, method, options...)
	}
	config := remote.Configure(listen.bracketed(), int(listen.port),
		remote.WithAdvertisedHost(c.Advertise),
		remote.WithEndpointWriterQueueSize(64), // It grows. The default takes 16 MB for each member.
		remote.WithServerOptions(
			grpc.Creds(security), grpc.UnaryInterceptor(rejectCall), grpc.StreamInterceptor(screenStream),
			grpc.MaxRecvMsgSize(maxMessageBytes), grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingEvery / 2})),
		remote.WithDialOptions(
			grpc.WithTransportCredentials(security), grpc.WithContextDialer(c.dial), grpc.WithStreamInterceptor(untilClosed),
			grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingEvery, Timeout: pingEvery})))
	config.MaxRetryCount = 1 // The next question connects again.
	return config
}

// dial keeps plaintext on the machine, whatever address the roster or a message gives.
func (c Config) dial(ctx context.Context, target string) (net.Conn, error) {
	if to, err := parseAddress(target); c.TLS == nil && (err != nil || !to.isLoopback()) {
		return nil, fmt.Errorf("%s is not a loopback address, and this member has no mutual TLS", target)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", target)
}

// rejectCall stands before ListProcesses and GetProcessDiagnostics, remoting's
// only unary calls. Either would panic.
func rejectCall(context.Context, any, *grpc.UnaryServerInfo, grpc.UnaryHandler) (any, error) {
	return nil, status.Error(codes.Unimplemented, "actorview serves only its members' messages")
}

// screenStream ends a stream that carries anything but members' messages.
// Remoting would deliver any, a Stop included, and panics on a malformed batch.
func screenStream(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, serve grpc.StreamHandler) (err error) {
	defer func() {
		if recover() != nil {
			err = status.Error(codes.InvalidArgument, "malformed message")
		}
	}()
	return serve(server, screenedStream{stream})
}

type screenedStream struct{ grpc.ServerStream }

func (s screenedStream) RecvMsg(into any) error {
	if err := s.ServerStream.RecvMsg(into); err != nil {
		return err
	}
	message, _ := into.(*remote.RemoteMessage)
	for _, name := range message.GetMessageBatch().GetTypeNames() {
		if !slices.Contains(allowedTypes, name) {
			return status.Error(codes.PermissionDenied, "members send no message of this type")
		}
	}
	return nil
}
