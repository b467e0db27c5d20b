package live

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/view"
)

const subscriptionIDField = "subscription_id"

// The codes of JSON-RPC errors.
const (
	CodeParseError           = -32700
	CodeInvalidRequest       = -32600
	CodeMethodNotFound       = -32601
	CodeInvalidParams        = -32602
	CodeNotAuthenticated     = -32001
	CodeTokenRefused         = -32002
	CodeIdentityChanged      = -32003
	CodeNoSuchSubscription   = -32004
	CodeTooManySubscriptions = -32005
	CodeTooManyRows          = -32006
	CodeUnavailable          = -32007
)

// The codes with which the server closes a socket, beside those of the WebSocket standard.
const (
	CloseTokenExpired websocket.StatusCode = 4001
	CloseAuthTimeout  websocket.StatusCode = 4002
)

// refusal is a JSON-RPC error.
type refusal struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func refuse(code int, format string, args ...any) *refusal {
	return &refusal{Code: code, Message: fmt.Sprintf(format, args...)}
}

// refusalOf tells a client only what it can mend. Other causes can quote
// definitions or documents, and are in the log.
func refusalOf(err error, name string, maxRows int) *refusal {
	switch {
	case errors.Is(err, errUnknownName):
		return refuse(CodeMethodNotFound, "there is no subscribable %q", name)
	case errors.Is(err, errInvalidParams):
		return refuse(CodeInvalidParams, "%v", err)
	case errors.Is(err, errTooManyRows):
		return refuse(CodeTooManyRows, "the subscription has more than %d rows", maxRows)
	}
	return refuse(CodeUnavailable, "%s cannot be served; the server's log has the cause", name)
}

// call is a request, or a notification if it has no id.
type call struct {
	id     json.RawMessage
	method string
	params arguments
	// refused is set if the message is malformed.
	refused *refusal
}

var jsonNull = json.RawMessage("null")

func parseCall(kind websocket.MessageType, text []byte) call {
	var fields map[string]json.RawMessage
	switch {
	case kind != websocket.MessageText:
		return call{id: jsonNull, refused: refuse(CodeInvalidRequest, "messages must be text")}
	case !json.Valid(text) || !utf8.Valid(text):
		return call{id: jsonNull, refused: refuse(CodeParseError, "the message is not JSON")}
	case json.Unmarshal(text, &fields) != nil:
		return call{id: jsonNull, refused: refuse(CodeInvalidRequest, "a message must be one request object")}
	}
	c := call{id: fields["id"]}
	if c.id != nil && bytes.ContainsAny(c.id[:1], "{[tf") {
		return call{id: jsonNull, refused: refuse(CodeInvalidRequest, "id must be a string or a number")}
	}
	var version string
	if json.Unmarshal(fields["jsonrpc"], &version) != nil || version != "2.0" || json.Unmarshal(fields["method"], &c.method) != nil || c.method == "" {
		if c.id == nil {
			c.id = jsonNull
		}
		c.refused = refuse(CodeInvalidRequest, `a request needs "jsonrpc": "2.0" and a method`)
	} else if params := fields["params"]; params != nil && string(params) != "[]" && json.Unmarshal(params, &c.params) != nil {
		c.refused = refuse(CodeInvalidParams, "params must be an object")
	}
	return c
}

// equal reports whether two calls gave the same values, in any order and spelling.
func (a arguments) equal(other arguments) bool {
	return maps.EqualFunc(a, other, func(x, y json.RawMessage) bool { return value.Key(parseJSON(x)) == value.Key(parseJSON(y)) })
}

func mustJSON(v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("live: %v", err))
	}
	return text
}

// The messages are put together by hand, so that a row is encoded once for all who get it.

func appendResponse(dst []byte, id json.RawMessage, refused *refusal) []byte {
	if refused != nil {
		return fmt.Appendf(dst, `{"jsonrpc":"2.0","id":%s,"error":%s}`, id, mustJSON(refused))
	}
	return fmt.Appendf(dst, `{"jsonrpc":"2.0","id":%s,"result":{}}`, id)
}

func appendFirstResult(dst []byte, id json.RawMessage, subscription string, u Update) []byte {
	dst = appendUpdateBody(fmt.Appendf(dst, `{"jsonrpc":"2.0","id":%s,"result":`, id), subscription, u)
	if u.State == view.StateOK || u.State == StatePending {
		return dst
	}
	return fmt.Appendf(bytes.TrimSuffix(dst, []byte("}}")), `,"state":%s}}`, mustJSON(u.State))
}

func appendUpdate(dst []byte, subscription string, u Update) []byte {
	if u.Volatile != nil {
		return appendUpdateBody(append(dst, `{"jsonrpc":"2.0","method":"subscription:volatile","params":`...), subscription, u)
	}
	return appendUpdateBody(append(dst, `{"jsonrpc":"2.0","method":"subscription:update","params":`...), subscription, u)
}

func appendUpdateBody(dst []byte, subscription string, u Update) []byte {
	dst = append(append(dst, `{"subscription_id":"`...), subscription...)
	dst = strconv.AppendInt(append(dst, `","seq":"`...), u.Seq, 10)
	switch {
	case u.Volatile != nil:
		dst = strconv.AppendQuote(append(dst, `","key":`...), u.Volatile.Key)
		dst = append(append(dst, `,"fields":`...), u.Volatile.wire()...)
	case u.Whole:
		dst = appendArray(append(dst, `","data":`...), u.Changed, appendRow)
	default:
		dst = appendArray(append(dst, `","changed":`...), u.Changed, appendRow)
		dst = appendArray(append(dst, `,"removed":`...), u.Removed, appendKey)
	}
	return append(dst, "}}"...)
}

func appendRow(dst []byte, row *Row) []byte { return append(dst, row.wire()...) }

func appendKey(dst []byte, row *Row) []byte { return strconv.AppendQuote(dst, row.Key()) }

func appendArray(dst []byte, rows []*Row, element func([]byte, *Row) []byte) []byte {
	dst = append(dst, '[')
	for i, row := range rows {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = element(dst, row)
	}
	return append(dst, ']')
}

func appendStatus(dst []byte, subscription string, state view.State) []byte {
	return fmt.Appendf(dst, `{"jsonrpc":"2.0","method":"subscription:status","params":{"subscription_id":"%s","state":%s}}`, subscription, mustJSON(state))
}
