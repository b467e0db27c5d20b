package cluster

import (
	"slices"

	"github.com/asynkron/protoactor-go/actor"
	"go.mongodb.org/mongo-driver/v2/bson"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/actorview/actorview/internal/peer"
)

// gRPC takes 4 MB at once, and remoting joins the messages that are waiting. Larger
// news is left out: the other members' subscribers see those values once they are stored.
const rowsInNews, maxNewsBytes = 100, 256 << 10

// Tell implements peer.Network. News is a message with no sender, since it wants no reply.
func (n *network) Tell(news peer.News) {
	n.mu.Lock()
	own := n.desk
	n.mu.Unlock()
	if own == nil {
		return
	}
	for rows := range slices.Chunk(news.Rows, rowsInNews) {
		news.Rows = rows
		message := wrap(news)
		for _, desk := range n.lookup.topology.Load().desks {
			if desk.Id != own.Id && len(message.Value) <= maxNewsBytes {
				n.root.Send(desk, message)
			}
		}
	}
}

func listenTo(ctx actor.Context, hear func(peer.News)) {
	var news peer.News
	if message, ok := ctx.Message().(*wrapperspb.BytesValue); ok && bson.Unmarshal(message.Value, &news) == nil {
		hear(news)
	}
}
