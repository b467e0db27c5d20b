package live_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

// withGauge serves one row with volatile fields.
func withGauge(t *testing.T, everyMs int) *site {
	r := rig.New(t)
	r.Insert("items", `{"_id": 1, "_part": "a", "cpu": 1, "mem": 1, "d": 1}`)
	r.Insert(rig.Views, fmt.Sprintf(`{"_id": "a", "_part": "a", "collections": ["items"], "targetCollection": "rows",
		"pipeline": [{"$project": {"cpu": 1, "mem": 1, "q": {"$divide": [1, "$d"]}}}],
		"volatile": {"fields": ["cpu", "mem"], "sequenceEveryMs": %d}}`, everyMs))
	offer(r, "all", toEveryone)
	r.Start(actors.Config{})
	r.Settle()
	return serveDefault(r)
}

// announce sends volatile values that no writer will store.
func (s *site) announce(fields ...any) {
	status := s.Status("a")
	id := raw.Doc("partition", "a", "generation", status.Generation, "id", 1)
	s.hub.Volatile(view.Named("a"), status.Seq, raw.Embed(id), raw.Doc(fields...))
}

// nextVolatile reads up to the next volatile message, and returns its text.
func (c *client) nextVolatile() string {
	for {
		if m := c.receive(); m.Method == "subscription:volatile" {
			return m.Text
		}
	}
}

func TestForgottenVolatileValuesAreTakenBack(t *testing.T) {
	const hour = 3_600_000
	for name, test := range map[string]struct {
		everyMs            int
		collection, update string
	}{
		"pause":   {hour, rig.Views, `{"paused": true}`},
		"error":   {hour, "items", `{"d": 0}`},
		"edit":    {hour, rig.Views, `{"pipeline.0.$project.cpu": {"$literal": 1}}`},
		"silence": {everyMs: 100},
	} {
		t.Run(name, func(t *testing.T) {
			s := withGauge(t, test.everyMs)
			m := s.login(user("ann")).subscribe("all", "{}")
			stored := m.last().rows
			s.announce("cpu", 7)
			require.Contains(t, m.client.nextVolatile(), `"fields":{"cpu":7}`)
			if test.update != "" {
				s.Update(test.collection, `{}`, `{"$set": `+test.update+`}`)
			}
			m.next()
			require.Equal(t, stored, m.last().rows)
		})
	}
}

func TestALateSubscriberGetsTheHeldValues(t *testing.T) {
	s := withGauge(t, 3_600_000)
	ann, bob := s.login(user("ann")), s.login(user("bob"))
	ann.subscribe("all", "{}")
	for _, fields := range [][]any{{"cpu", 2}, {"mem", 5}, {"cpu", 3}} {
		s.announce(fields...)
		ann.nextVolatile()
	}
	m := bob.subscribe("all", "{}")
	require.Contains(t, bob.nextVolatile(), `"fields":{"mem":5,"cpu":3}`)
	require.Equal(t, m.last().seq, m.volatile[0].Seq)
	ann.requireSilence()
}
