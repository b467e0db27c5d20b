package live_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/live"
	"github.com/actorview/actorview/tests/internal/rig"
)

const throughOrg = `{"field": "org", "via": {"collection": "acts_for", "on": "org", "user": "user", "match": {"until": null}}}`

func TestEachRuleGrantsOnlyWhatItSays(t *testing.T) {
	r := withItems(t, actors.Config{},
		`{"_id": 1, "_part": "a", "owner": "ann", "org": 10}`,
		`{"_id": 2, "_part": "a", "owner": ["bob", "ann", "ann"], "org": 20}`,
		`{"_id": 3, "_part": "a", "owner": null, "org": null}`,
		`{"_id": 4, "_part": "a"}`,
		`{"_id": 5, "_part": "a", "owner": [["ann"]], "org": [10]}`,
		`{"_id": 6, "_part": "a", "owner": "Ann", "org": 30, "meta": {"by": "ann"}}`,
		`{"_id": 7, "_part": "a", "owner": 7, "org": {"$numberLong": "10"}}`,
		`{"_id": 8, "_part": "a", "owner": "7", "org": "text"}`,
		`{"_id": 9, "_part": "b", "owner": "ann", "org": 10}`)
	r.Insert(rig.Views, copyOf("b", `"_part": "b"`))
	r.Command(`{"create": "acts_for", "collation": {"locale": "en", "strength": 2}}`)
	r.Insert("acts_for",
		`{"_part": "a", "user": "ann", "org": 10.0}`,
		`{"_part": "a", "user": "ann", "org": 20, "until": 1}`,
		`{"_part": "a", "user": "ann", "org": null}`,
		`{"_part": "a", "user": "ann"}`,
		`{"_part": "a", "user": "ann", "org": {"$regularExpression": {"pattern": ".*", "options": ""}}}`,
		`{"_part": "a", "user": "ANN", "org": 30}`,
		`{"_part": "a", "user": ["ann"], "org": 30}`,
		`{"_part": "A", "user": "ann", "org": 30}`,
		`{"_part": "b", "user": "ann", "org": 30}`,
		`{"_part": ["a", "b"], "user": "ann", "org": 30}`,
		`{"user": "ann", "org": 30}`,
		`{"_id": "a\u001fgone", "_tomb": true, "_part": "a", "user": "ann", "org": 30}`)
	r.Settle()
	s := serveDefault(r)
	for i, c := range []struct{ claims, rules, want string }{
		{user("ann"), ``, "[]"},
		{user("eve"), `{"everyone": true}`, "[1 2 3 4 5 6 7 8]"},
		{`{"sub": "eve", "part": "b"}`, `{"everyone": true}`, "[9]"},
		{`{"sub": "eve", "part": "c"}`, `{"everyone": true}`, "[]"},
		{`{"sub": "eve", "global": true}`, `{"everyone": true}`, "[]"},
		{user("ann"), `{"field": "owner"}`, "[1 2]"},
		{user("ann"), `{"field": "meta.by"}`, "[6]"},
		{user("7"), `{"field": "owner"}`, "[8]"},
		{`{"user": {"$numberLong": "7"}, "part": "a"}`, `{"field": "owner"}`, "[7]"},
		{`{"user": 3, "part": "a"}`, `{"field": "_id"}`, "[3]"},
		{user("ann"), throughOrg, "[1 7]"},
		{user("bob"), throughOrg, "[]"},
		{`{"sub": "ann", "part": "b"}`, throughOrg, "[]"},
		{user("ann"), `{"field": "owner"}, ` + throughOrg, "[1 2 7]"},
	} {
		name := fmt.Sprint("case", i)
		offer(r, name, `"allow": [`+c.rules+`]`)
		require.Equal(t, c.want, s.login(c.claims).subscribe(name, "{}").ids(), "%s under %s", c.claims, c.rules)
	}
}

func TestAHiddenRowIsLikeNone(t *testing.T) {
	r := withItems(t, actors.Config{MaxTransactionRows: 1}, `{"_id": 1, "_part": "a", "owner": "bob"}`, `{"_id": 3, "_part": "a", "owner": "bob"}`)
	r.Insert(rig.Views, copyOf("b", `"_part": "b"`))
	offer(r, "one", `"params": {"id": {"field": "_id", "type": "int"}}, "allow": [{"field": "owner"}]`)
	offer(r, "mine", `"allow": [{"field": "owner"}]`)
	s := serve(r, live.Config{MaxRows: 1}, live.HandlerConfig{})
	first, second := s.login(user("ann")), s.login(user("ann"))
	hidden, absent := first.call("subscribe_one", `{"id": 1}`), second.call("subscribe_one", `{"id": 2}`)
	require.Equal(t, absent.Text, hidden.Text)
	mine := first.subscribe("mine", "{}") // The hidden rows do not count towards the limit.

	s.login(user("bob")).subscribe("one", `{"id": 1}`)
	r.Update("items", `{"_id": 1}`, `{"$set": {"n": 1}}`)
	first.requireSilence()
	r.Update("items", `{}`, `{"$set": {"n": 2}}`) // A new generation.
	r.Insert("items", `{"_id": 5, "_part": "b", "owner": "ann"}`)
	first.requireSilence()
	r.Delete("items", `{"_id": 1}`)
	first.requireSilence()

	r.Update("items", `{"_id": 3}`, `{"$set": {"owner": "ann"}}`)
	require.Equal(t, "[3]", mine.next())
	r.Update("items", `{"_id": 3}`, `{"$set": {"owner": "bob"}}`)
	require.Equal(t, "[]", mine.next())
}

func TestPermissionsReachOpenSubscriptions(t *testing.T) {
	r := withItems(t, actors.Config{}, `{"_id": 1, "_part": "a", "org": 10}`, `{"_id": 2, "_part": "a", "org": 20, "owner": "ann"}`)
	offer(r, "orgs", `"allow": [`+throughOrg+`]`)
	m := serveDefault(r).login(user("ann")).subscribe("orgs", "{}")
	grant := func() { r.Insert("acts_for", `{"_id": 1, "_part": "a", "user": "ann", "org": 10}`) }
	set := func(fields string) func() {
		return func() { r.Update("acts_for", `{"_id": 1}`, `{"$set": `+fields+`}`) }
	}
	for i, step := range []struct {
		do   func()
		want string
	}{
		{grant, "[1]"},
		{set(`{"until": 5}`), "[]"},
		{set(`{"until": null}`), "[1]"},
		{set(`{"org": 20}`), "[2]"},
		{set(`{"user": "bob"}`), "[]"},
		{set(`{"user": "ann"}`), "[2]"},
		{set(`{"_part": "b"}`), "[]"},
		{set(`{"_part": "a"}`), "[2]"},
		{func() { r.Delete("acts_for", `{}`) }, "[]"},
		{grant, "[1]"},
		{func() { r.Command(`{"drop": "acts_for"}`) }, "[]"},
		{grant, "[1]"},
		{func() { offer(r, "orgs", `"allow": [{"field": "owner"}]`) }, "[2]"},
		{func() { r.Update(subscribables, `{}`, `{"$push": {"allow": {"everyone": true}}}`) }, "[1 2]"},
		{func() { r.Update(subscribables, `{}`, `{"$set": {"targetCollection": "other"}}`) }, "[]"},
	} {
		step.do()
		require.Equal(t, step.want, m.next(), "step %d", i)
		require.Equal(t, m.history[0].seq, m.last().seq, "the view made no commit")
	}
}

func TestABrokenOrDeletedSubscribableServesNothing(t *testing.T) {
	r := withItems(t, actors.Config{}, `{"_id": 1, "_part": "a", "org": 10}`)
	r.Insert("base", `{"_part": "a", "user": "ann", "org": 10}`)
	r.Command(`{"create": "acts_for", "viewOn": "base", "pipeline": []}`)
	offer(r, "all", toEveryone)
	c := serveDefault(r).login(user("ann"))
	m := c.subscribe("all", "{}")
	for _, step := range []struct {
		fields, state string
		code          int
	}{
		{`"allow": [{"everyone": true}, {"feild": "owner"}]`, "errored", live.CodeUnavailable},
		{`"allow": [` + throughOrg + `]`, "errored", live.CodeUnavailable}, // No stream tells of a MongoDB view.
		{toEveryone + `, "params": {"id": {"field": "_id", "type": "int"}}`, "errored", live.CodeInvalidParams},
		{"", "deleted", live.CodeMethodNotFound},
	} {
		if step.fields == "" {
			r.Delete(subscribables, `{}`)
		} else {
			offer(r, "all", step.fields)
		}
		m.awaitState(step.state)
		require.Equal(t, "[]", m.ids())
		c.requireRefused(step.code, "subscribe_all", "{}")

		offer(r, "all", toEveryone)
		m.awaitState("ok")
		require.Equal(t, "[1]", m.ids())
	}
}

func TestOnlyTheCurrentGenerationOfAViewGrants(t *testing.T) {
	r := withItems(t, actors.Config{MaxTransactionRows: 1}, `{"_id": 1, "_part": "a", "org": 10}`, `{"_id": 2, "_part": "a", "org": 20}`)
	r.Insert("staff", `{"_part": "a", "user": "ann", "org": 10}`, `{"_part": "a", "user": "bob", "org": 10}`)
	r.Insert(rig.Views, `{"_id": "acts", "_part": "a", "collections": ["staff"], "pipeline": [], "targetCollection": "acts_for"}`)
	offer(r, "orgs", `"allow": [`+throughOrg+`]`)
	r.Settle()
	m := serveDefault(r).login(user("ann")).subscribe("orgs", "{}")
	require.Equal(t, "[1]", m.ids())

	before := r.Status("acts").Generation
	r.Update(rig.Views, `{"_id": "acts"}`, `{"$set": {"pipeline": [{"$set": {"org": 20}}]}}`)
	require.Equal(t, "[2]", m.next())
	require.NotEqual(t, before, r.Status("acts").Generation)
	r.Delete(rig.Views, `{"_id": "acts"}`) // Its rows stay for the grace time.
	require.Equal(t, "[]", m.next())
}

func TestAViewWithNoPartitionNeedsAGlobalToken(t *testing.T) {
	r := rig.New(t)
	r.Insert("items", `{"_id": 1, "_part": "a", "org": 10}`, `{"_id": 2, "_part": "b", "org": 20}`)
	r.Insert("acts_for", `{"user": "ann", "org": 20}`, `{"_part": "a", "user": "ann", "org": 10}`)
	r.Insert(rig.Views, copyOf("whole", `"partitioning": "none"`))
	offer(r, "all", toEveryone)
	offer(r, "orgs", `"allow": [`+throughOrg+`]`)
	r.Start(actors.Config{})
	r.Settle()
	s := serveDefault(r)
	require.Equal(t, "[2]", s.login(`{"sub": "ann", "global": true}`).subscribe("orgs", "{}").ids())
	global := []*mirror{
		s.login(`{"sub": "ann", "global": true}`).subscribe("all", "{}"),
		s.login(`{"sub": "ann", "part": "a", "global": true}`).subscribe("all", "{}"),
	}
	tenant := s.login(`{"sub": "ann", "part": "a", "global": "true"}`)
	none := tenant.subscribe("all", "{}")
	none.awaitState("deleted")
	require.Equal(t, "[]", none.ids())

	r.Insert("items", `{"_id": 3, "_part": "a"}`)
	for _, m := range global {
		require.Equal(t, "[1 2]", m.ids())
		require.Equal(t, "[1 2 3]", m.next())
	}
	tenant.requireSilence()
}

func TestTemplateInstancesAndMovedViews(t *testing.T) {
	r := rig.New(t)
	r.Insert("items", `{"_id": 1, "_part": 5}`)
	r.Insert(rig.Views, copyOf("each", `"partitioning": "each"`))
	offer(r, "all", toEveryone)
	r.Start(actors.Config{})
	s := serveDefault(r)
	five := s.login(`{"sub": "ann", "part": {"$numberLong": "5"}}`).subscribe("all", "{}")
	if five.ids() == "[]" {
		five.next()
	}
	require.Equal(t, "[1]", five.ids())

	const id = `{"$oid": "0123456789abcdef01234567"}`
	later := s.login(`{"sub": "ann", "part": `+id+`}`).subscribe("all", "{}")
	later.client.requireSilence() // An instance that is still to come is not deleted.
	r.Insert("items", `{"_id": 2, "_part": `+id+`}`)
	require.Equal(t, "[2]", later.next())

	r.Command(`{"update": "_aggregations", "updates": [{"q": {"_id": "each"}, "u": ` + copyOf("each", `"_part": "a"`) + `}]}`)
	five.awaitState("deleted")
	require.Equal(t, "[]", five.ids())
	r.Insert("items", `{"_id": 3, "_part": "a"}`, `{"_id": 4, "_part": "b"}`)
	r.Settle()
	a, b := s.login(user("ann")).subscribe("all", "{}"), s.login(`{"sub": "ann", "part": "b"}`).subscribe("all", "{}")
	require.Equal(t, "[3]", a.ids())
	r.Update(rig.Views, `{"_id": "each"}`, `{"$set": {"_part": "b"}}`)
	require.Equal(t, "[]", a.next())
	require.Equal(t, "[4]", b.next())
}

func TestAHaltedViewGrantsNothing(t *testing.T) {
	r := withItems(t, actors.Config{}, `{"_id": 1, "_part": "a", "org": 10}`)
	r.Insert("staff", `{"_id": 1, "_part": "a", "user": "ann", "org": 10, "d": 1}`)
	r.Insert(rig.Views,
		`{"_id": "first", "_part": "a", "collections": ["staff"], "pipeline": [{"$set": {"q": {"$divide": [1, "$d"]}}}], "targetCollection": "between"}`,
		`{"_id": "acts", "_part": "a", "collections": ["between"], "pipeline": [], "targetCollection": "acts_for"}`)
	offer(r, "orgs", `"allow": [`+throughOrg+`]`)
	r.Settle()
	c := serveDefault(r).login(user("ann"))
	m := c.subscribe("orgs", "{}")
	for _, step := range []struct{ collection, filter, halt, mend string }{
		{rig.Views, `{"_id": "acts"}`, `{"paused": true}`, `{"paused": false}`},
		{rig.Views, `{"_id": "acts"}`, `{"pipeline": [{"$nosuch": 1}]}`, `{"pipeline": []}`},
		{rig.Views, `{"_id": "first"}`, `{"collections": ["acts_for"]}`, `{"collections": ["staff"]}`},
		{"staff", `{}`, `{"d": 0}`, `{"d": 1}`},
	} {
		require.Equal(t, "[1]", m.ids())
		r.Update(step.collection, step.filter, `{"$set": `+step.halt+`}`)
		m.awaitState("errored")
		require.Equal(t, "[]", m.ids(), step.halt)
		c.requireRefused(live.CodeUnavailable, "subscribe_orgs", "{}")
		r.Update(step.collection, step.filter, `{"$set": `+step.mend+`}`)
		for m.state != "ok" || m.ids() != "[1]" {
			c.receive()
		}
	}
}

func TestAHeldFieldCannotDecideWhoGetsARow(t *testing.T) {
	r := withItems(t, actors.Config{}, `{"_id": 1, "_part": "a", "owner": {"id": "ann"}, "kind": 1}`)
	offer(r, "mine", `"params": {"kind": {"field": "kind", "type": "int"}}, "allow": [{"field": "owner.id"}]`)
	c := serveDefault(r).login(user("ann"))
	m := c.subscribe("mine", `{"kind": 1}`)
	for _, churn := range []string{`{"volatile": {"fields": ["owner"]}}`, `{"coalesce": {"kind": {}}}`} {
		r.Update(rig.Views, `{"_id": "a"}`, `{"$set": `+churn+`}`)
		m.awaitState("errored")
		require.Equal(t, "[]", m.ids())
		c.requireRefused(live.CodeUnavailable, "subscribe_mine", `{"kind": 1}`)
		r.Update(rig.Views, `{"_id": "a"}`, `{"$set": {"coalesce": null, "volatile": {"fields": ["owner.idle"]}}}`)
		m.awaitState("ok")
		require.Equal(t, "[1]", m.ids())
	}
}
