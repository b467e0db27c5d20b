package server

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology"
)

// The server's error codes that the engine acts on.
const (
	Unauthorized         = 13
	MaxTimeExpired       = 50
	IndexOptionsConflict = 85
	WriteConflict        = 112
	SnapshotTooOld       = 239
	SnapshotUnavailable  = 246
	NoSuchTransaction    = 251
	ChangeStreamFatal    = 280
	ChangeStreamLost     = 286
	TransactionTooLarge  = 388
	JoinTooLarge         = 4568
	DuplicateKey         = 11000
)

// passing are the codes that say nothing about the request itself.
var passing = []int{
	6, 7, 89, 202, 9001, // Hosts and sockets.
	91, 189, 10107, 11600, 11602, 13435, 13436, 133, 134, // Shutdowns and elections.
	24, 46, 64, 262, WriteConflict, NoSuchTransaction, // Locks, waits and transactions.
	43, 175, 237, 11601, // Killed cursors and operations.
	63, 150, 249, 250, 272, 13388, // Stale routing, and chunks on the move.
	117, 215, 276, // Another operation on the collection, or its drop.
	365, // A full cache.
	SnapshotTooOld, SnapshotUnavailable,
}

// ErrDropped means that a read at a snapshot may have missed a collection's documents.
var ErrDropped = errors.New("a source was dropped or renamed while it was read")

// HasCode reports whether err came from the server with one of the codes.
func HasCode(err error, codes ...int) bool {
	var reply mongo.ServerError
	return errors.As(err, &reply) && slices.ContainsFunc(codes, reply.HasErrorCode)
}

// HasLabel reports whether the server or the driver labelled err so.
func HasLabel(err error, label string) bool {
	var labelled mongo.LabeledError
	return errors.As(err, &labelled) && labelled.HasErrorLabel(label)
}

// IsUnreachable reports whether err means that no server answered.
func IsUnreachable(err error) bool {
	return mongo.IsNetworkError(err) || errors.As(err, &topology.ServerSelectionError{}) || errors.As(err, &topology.ConnectionError{})
}

// IsPassing reports whether the same work may well succeed when it is tried again.
func IsPassing(err error) bool {
	return IsUnreachable(err) || HasCode(err, passing...) || errors.Is(err, ErrDropped) ||
		HasLabel(err, "TransientTransactionError") || HasLabel(err, "UnknownTransactionCommitResult") || HasLabel(err, "RetryableWriteError")
}

// WithoutData describes err for a log or a trace. The server's own message can
// quote a user's document, so only its code and the code's name are kept.
func WithoutData(err error) string {
	var reply mongo.ServerError
	if !errors.As(err, &reply) || IsPassing(err) || HasCode(err, Unauthorized) {
		return err.Error()
	}
	safe := fmt.Sprintf("server error %v", reply.ErrorCodes())
	// A code with no name of its own is called Location and its number.
	if command, ok := errors.AsType[mongo.CommandError](err); ok && command.Name != "" && !strings.HasPrefix(command.Name, "Location") {
		safe += " " + command.Name
	}
	return strings.Replace(err.Error(), reply.Error(), safe, 1)
}
