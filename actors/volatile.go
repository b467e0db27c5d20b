package actors

import (
	"github.com/actorview/actorview/internal/peer"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

// announce tells this process, and the other members of its cluster, of one run's volatile changes.
func (e *Engine) announce(changes []writer.Volatile) {
	news := peer.News{View: changes[0].View.Value(), Seq: changes[0].Seq}
	for _, change := range changes {
		news.Rows = append(news.Rows, peer.RowNews{Key: change.Key, Fields: change.Fields})
	}
	if e.hear(news); e.network != nil {
		e.network.Tell(news)
	}
}

func (e *Engine) hear(news peer.News) {
	if e.config.OnVolatile == nil {
		return
	}
	for _, row := range news.Rows {
		e.config.OnVolatile(view.IDOf(news.View), news.Seq, row.Key, row.Fields)
	}
}
