package view

import (
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// State says whether a view follows its sources. It is empty until the first run ends.
type State string

// The states of a view.
const (
	StateOK      State = "ok"
	StateErrored State = "errored"
	StateCycle   State = "cycle"
)

// Mode says how a view follows a change.
type Mode string

// The modes of a view.
const (
	// ModeIncremental views read and write only what a change reaches.
	ModeIncremental Mode = "incremental"
	// ModePartial views keep their groups incrementally, and run the later stages over all groups.
	ModePartial Mode = "partial"
	// ModeFull views run their whole pipeline, and write the rows that differ.
	ModeFull Mode = "full"
)

// Status is what the engine writes into a view's document.
type Status struct {
	State State `bson:"state,omitempty"`
	// LastError is the cause while the view is errored. Its last good rows stay.
	LastError string `bson:"lastError,omitempty"`
	// At is the time of the last commit, in milliseconds since the epoch.
	At float64 `bson:"at,omitempty"`
	// Generation marks the current rows.
	Generation bson.ObjectID `bson:"generation,omitempty"`
	Previous   *Previous     `bson:"previous,omitempty"`
	Lease      *Lease        `bson:"lease,omitempty"`
	// AsOf is a cluster time at which the rows were the pipeline's result. It
	// stands still while the result does.
	AsOf bson.Timestamp `bson:"asOf,omitempty"`
	// Seq grows with each commit.
	Seq  int64 `bson:"seq,omitempty"`
	Mode Mode  `bson:"mode,omitempty"`
	// Definition is a hash of the definition and the options that gave the rows.
	Definition string `bson:"definition,omitempty"`
	Paused     bool   `bson:"paused,omitempty"`
}

// Previous is the generation that the current one replaced.
type Previous struct {
	Generation bson.ObjectID `bson:"generation"`
	FlippedAt  time.Time     `bson:"flippedAt"`
}

// Lease is held while a new generation is written. Until is on the server's clock.
type Lease struct {
	Owner      string        `bson:"owner"`
	Generation bson.ObjectID `bson:"generation"`
	Until      time.Time     `bson:"until"`
}

// ParseStatus reads the status of a view's document. A status that is absent or
// damaged is the zero Status, from which the engine builds the view anew.
func (l Layout) ParseStatus(doc bson.Raw) Status {
	var status Status
	stored, ok := doc.Lookup(l.WithDefaults().StatusField).DocumentOK()
	if !ok || bson.Unmarshal(stored, &status) != nil {
		return Status{}
	}
	return status
}
