// Package wire is a plain client of the live protocol, for tests and the benchmark.
package wire

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/coder/websocket"
	"github.com/golang-jwt/jwt/v5"
)

// Secret signs the tokens.
const Secret = "a secret that only tests will use"

// Token signs claims that are given as JSON. It lasts an hour unless they say otherwise.
func Token(claims string) string {
	parsed := jwt.MapClaims{"exp": time.Now().Add(time.Hour).Unix()}
	if err := json.Unmarshal([]byte(claims), &parsed); err != nil {
		panic(err)
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, parsed).SignedString([]byte(Secret))
	if err != nil {
		panic(err)
	}
	return token
}

// Message is a response or a notification.
type Message struct {
	ID     int
	Method string
	Result Body
	Params Body
	Error  *struct {
		Code    int
		Message string
	}
	// Text is the message as it came.
	Text string `json:"-"`
}

// Body has the fields of every result and notification.
type Body struct {
	SubscriptionID string `json:"subscription_id"`
	Seq            int64  `json:",string"`
	Data, Changed  []json.RawMessage
	Removed        []string
	Key            string
	Fields         json.RawMessage
	State          string
}

// Conn is one socket.
type Conn struct {
	*websocket.Conn
	lastID int
}

// Dial opens a socket.
func Dial(ctx context.Context, url string) (*Conn, error) {
	conn, _, err := websocket.Dial(ctx, url, nil)
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(-1)
	return &Conn{Conn: conn}, nil
}

// Send makes a request, with params given as JSON, and returns its id.
func (c *Conn) Send(ctx context.Context, method, params string) (int, error) {
	c.lastID++
	return c.lastID, c.Write(ctx, websocket.MessageText, fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, c.lastID, method, params))
}

// Receive waits for the next message.
func (c *Conn) Receive(ctx context.Context) (m Message, err error) {
	_, text, err := c.Read(ctx)
	if err != nil {
		return m, err
	}
	m.Text = string(text)
	return m, json.Unmarshal(text, &m)
}
