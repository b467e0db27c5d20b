package live

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARestartedMailboxKeepsOnlyItsSubscribers(t *testing.T) {
	m := mailbox{ready: make(signal, 1)}
	sub, reset := &Subscription{}, &step{reset: true}
	m.post(joinMessage{sub}, &step{rows: make([]rowChange, maxMailbox)}, &volatileMessage{}, leaveMessage{sub})
	require.True(t, m.isFull())
	m.restart(reset)
	require.False(t, m.isFull())
	require.Equal(t, []message{reset, joinMessage{sub}, leaveMessage{sub}}, m.takeAll())
}
