package live

import (
	"slices"
	"sync"
)

// maxMailbox is how many messages and events may wait for a scope.
const maxMailbox = 100_000

// message is something for a scope to do, on its own goroutine.
type message interface {
	deliver(*scope)
}

type (
	joinMessage   []*Subscription
	leaveMessage  struct{ subscription *Subscription }
	resendMessage struct{ subscription *Subscription }
)

// mailbox is a queue whose senders never wait.
type mailbox struct {
	ready signal

	mu       sync.Mutex
	messages []message
	weight   int
}

func (m *mailbox) post(messages ...message) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, next := range messages {
		if st, ok := next.(*step); ok {
			m.weight += len(st.rows) + len(st.memberships)
		}
	}
	m.messages, m.weight = append(m.messages, messages...), m.weight+len(messages)
	m.ready.raise()
}

func (m *mailbox) isFull() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.weight > maxMailbox
}

// restart drops the changes that wait, for a step that resets the scope. That
// goes first, so that nobody joins under permissions that are out of date.
func (m *mailbox) restart(reset *step) {
	m.mu.Lock()
	defer m.mu.Unlock()
	kept := slices.DeleteFunc(m.messages, func(waiting message) bool {
		switch waiting.(type) {
		case *step, *volatileMessage:
			return true
		}
		return false
	})
	m.messages, m.weight = append([]message{reset}, kept...), 0
	m.ready.raise()
}

func (m *mailbox) takeAll() []message {
	m.mu.Lock()
	defer m.mu.Unlock()
	messages := m.messages
	m.messages, m.weight = nil, 0
	return messages
}
