package live_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/live"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

var histories = flag.Int("histories", 3, "how many random histories to play")

var (
	users = []string{"ann", "bob", "cy"}
	// ruleSets are the values of allow, by the label that the oracle knows them by.
	ruleSets = map[string]string{
		"none": ``, "everyone": `{"everyone": true}`, "owner": `{"field": "owner"}`, "via": throughOrg,
		"owner via": `{"field": "owner"}, ` + throughOrg,
	}
	engineConfig = actors.Config{MaxTransactionRows: 4}
)

// TestAClientAlwaysHoldsItsGrantedRows plays a random history that waits for
// nothing, and then holds all that each client ever had against snapshots.
func TestAClientAlwaysHoldsItsGrantedRows(t *testing.T) {
	for seed := range *histories {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rig.New(t)
			p := &play{Rig: r, random: rand.New(rand.NewPCG(uint64(seed), 7))}
			p.setUp()
			events, err := r.DB.Watch(r.Context(), mongo.Pipeline{}, options.ChangeStream().SetStartAtOperationTime(new(p.now())))
			require.NoError(t, err)
			defer events.Close(t.Context())
			for range 4 {
				p.connect()
			}
			for range 250 {
				p.step()
			}
			p.setStalled(false)
			r.Settle()
			r.Insert("end", `{}`)

			moments := readMoments(r, events)
			for _, w := range p.watches {
				if final := moments[len(moments)-1].granted(w); slices.Contains(p.open, w.client) {
					w.client.requireRefused(live.CodeMethodNotFound, "subscribe_absent", "{}")
					for !slices.Equal(w.last().rows, final) {
						w.next()
					}
				}
				w.check(t, moments)
			}
		})
	}
}

type play struct {
	*rig.Rig
	random *rand.Rand
	// roomy never drops an update, and tight does at once when it is stalled.
	roomy, tight *site
	stalled      bool
	open         []*client
	watches      []watch
}

// watch is a subscription, with what the oracle needs to know of it.
type watch struct {
	*mirror
	user string
	// kind is the parameter, or -1 for the subscribable that has none.
	kind int
	// since is a time before it was asked for.
	since bson.Timestamp
}

func pick[T any](p *play, from ...T) T { return from[p.random.IntN(len(from))] }

func (p *play) setUp() {
	p.Command(`{"create": "acts_for"}`)
	for id := range 12 {
		require.NoError(p.T, p.put(p.Context(), "items", id, p.item()))
	}
	p.Insert(rig.Views, copyOf("a", `"_part": "a"`), copyOf("b", `"_part": "b"`))
	p.setRules("all", "owner via")
	p.setRules("kind", "owner via")
	p.Start(engineConfig)
	p.Settle()
	p.roomy, p.tight = serveDefault(p.Rig), serve(p.Rig, live.Config{Backlog: 1}, live.HandlerConfig{})
	p.T.Cleanup(func() { p.setStalled(false) })
}

// now makes a write that the oracle sees, and returns its time.
func (p *play) now() bson.Timestamp {
	reply, err := p.DB.RunCommand(p.Context(), raw.D("insert", "ticks", "documents", bson.A{raw.D()})).Raw()
	require.NoError(p.T, err)
	t, i := reply.Lookup("operationTime").Timestamp()
	return bson.Timestamp{T: t, I: i}
}

func (p *play) item() string {
	return fmt.Sprintf(`{"_part": %q, "kind": %d, "n": %d, "org": %s, "owner": %s}`, pick(p, "a", "a", "a", "b"), pick(p, 0, 1), p.random.IntN(1000),
		pick(p, "0", "1", "2", "null"), pick(p, `"ann"`, `"bob"`, `["ann", "cy"]`, `[]`, "null"))
}

func (p *play) membership() string {
	return fmt.Sprintf(`{"_part": %q, "user": %q, "org": %s, "until": %s}`,
		pick(p, "a", "a", "a", "b"), pick(p, users...), pick(p, "0", "1", "2", "null"), pick(p, "null", "null", "1"))
}

// put sets a document's fields, or now and then deletes it.
func (p *play) put(ctx context.Context, collection string, id int, fields string) (err error) {
	if c := p.DB.Collection(collection); p.random.IntN(6) == 0 {
		_, err = c.DeleteOne(ctx, raw.D("_id", id))
	} else {
		_, err = c.UpdateByID(ctx, id, raw.D("$set", mongotest.Doc(p.T, fields)), options.UpdateOne().SetUpsert(true))
	}
	return err
}

func (p *play) setRules(name, label string) {
	params := map[string]string{"all": `{}`, "kind": `{"kind": {"field": "kind", "type": "int"}}`}[name]
	offer(p.Rig, name, fmt.Sprintf(`"label": %q, "params": %s, "allow": [%s]`, label, params, ruleSets[label]))
}

func (p *play) setStalled(stalled bool) {
	if stalled && !p.stalled {
		p.tight.gate.Lock()
	} else if p.stalled && !stalled {
		p.tight.gate.Unlock()
	}
	p.stalled = stalled
}

func (p *play) connect() {
	name, to := pick(p, users...), p.roomy
	if !p.stalled && len(p.watches)%4 == 0 {
		to = p.tight
	}
	c, kind, since := to.login(user(name)), pick(p, 0, 1), p.now()
	p.open = append(p.open, c)
	p.watches = append(p.watches, watch{c.subscribe("all", "{}"), name, -1, since}, watch{c.subscribe("kind", fmt.Sprintf(`{"kind": %d}`, kind)), name, kind, since})
}

func (p *play) step() {
	switch roll := p.random.IntN(100); {
	case roll < 40:
		require.NoError(p.T, p.put(p.Context(), "items", p.random.IntN(12), p.item()))
	case roll < 50: // The larger of these make a new generation.
		require.NoError(p.T, p.DB.Client().UseSession(p.Context(), func(ctx context.Context) error {
			_, err := mongo.SessionFromContext(ctx).WithTransaction(ctx, func(ctx context.Context) (any, error) {
				for range 2 + p.random.IntN(9) {
					if err := p.put(ctx, "items", p.random.IntN(12), p.item()); err != nil {
						return nil, err
					}
				}
				return nil, p.put(ctx, "acts_for", p.random.IntN(6), p.membership())
			})
			return err
		}))
	case roll < 75:
		require.NoError(p.T, p.put(p.Context(), "acts_for", p.random.IntN(6), p.membership()))
	case roll < 82:
		p.setRules(pick(p, "all", "kind"), pick(p, append(slices.Sorted(maps.Keys(ruleSets)), "via", "owner via")...))
	case roll < 85:
		p.Update(rig.Views, `{"_id": "a"}`, fmt.Sprintf(`{"$set": {"pipeline": [{"$match": {"n": {"$gte": %d}}}]}}`, pick(p, 0, 200, 600)))
	case roll < 86:
		p.Engine.Close()
		p.Start(engineConfig)
	case roll < 91:
		p.setStalled(!p.stalled)
	case roll < 95:
		p.Settle()
	case !p.stalled: // A client reconnects.
		i := p.random.IntN(len(p.open))
		p.open[i].requireRefused(live.CodeMethodNotFound, "subscribe_absent", "{}")
		require.NoError(p.T, p.open[i].conn.CloseNow())
		p.open = slices.Delete(p.open, i, i+1)
		fallthrough
	default:
		p.connect()
	}
}

// moment is the database at one cluster time.
type moment struct {
	at          bson.Timestamp
	seq         int64
	rows        []bson.M
	memberships []bson.M
	rules       map[string]string
}

// readMoments reads a snapshot for each time at which something changed that a client could notice.
func readMoments(r *rig.Rig, events *mongo.ChangeStream) (moments []moment) {
	var layout view.Layout
	for events.Next(r.Context()) {
		collection, _ := events.Current.Lookup("ns", "coll").StringValueOK()
		var m moment
		m.at.T, m.at.I = events.Current.Lookup("clusterTime").Timestamp()
		if collection == "end" {
			break
		} else if !slices.Contains([]string{rig.Views, subscribables, "acts_for", "ticks"}, collection) || moments != nil && moments[len(moments)-1].at.Equal(m.at) {
			continue
		}
		read := func(collection string, filter bson.Raw) []bson.Raw {
			docs, err := server.Read{Collection: collection, At: m.at, Pipeline: []bson.Raw{raw.Doc("$match", filter)}}.All(r.Context(), r.DB)
			require.NoError(r.T, err)
			return docs
		}
		decode := func(doc bson.Raw) (decoded bson.M) {
			require.NoError(r.T, bson.Unmarshal(doc, &decoded))
			return decoded
		}
		status := layout.ParseStatus(read(rig.Views, raw.Doc("_id", "a"))[0])
		m.seq, m.rules = status.Seq, map[string]string{}
		for _, row := range read("rows", raw.Doc("_part", "a", view.GenerationField, status.Generation)) {
			m.rows = append(m.rows, decode(layout.Result(row)))
		}
		for _, doc := range read("acts_for", raw.Doc("_part", "a", "until", nil, "org", raw.D("$ne", nil))) {
			m.memberships = append(m.memberships, decode(doc))
		}
		for _, doc := range read(subscribables, raw.Doc()) {
			m.rules[doc.Lookup("_id").StringValue()] = doc.Lookup("label").StringValue()
		}
		moments = append(moments, m)
	}
	require.NoError(r.T, events.Err())
	return moments
}

// granted judges each row in the plainest way.
func (m moment) granted(w watch) (rows []string) {
	rules := m.rules["kind"]
	if w.kind < 0 {
		rules = m.rules["all"]
	}
	for _, row := range m.rows {
		owners, _ := row["owner"].(bson.A)
		owns := row["owner"] == w.user || slices.Contains(owners, any(w.user))
		acts := slices.ContainsFunc(m.memberships, func(doc bson.M) bool { return doc["user"] == w.user && doc["org"] == row["org"] })
		may := rules == "everyone" || strings.Contains(rules, "owner") && owns || strings.Contains(rules, "via") && acts
		if may && (w.kind < 0 || row["kind"] == int32(w.kind)) {
			text, _ := json.Marshal(row) // It holds only numbers, strings and nulls.
			rows = append(rows, string(text))
		}
	}
	slices.Sort(rows)
	return rows
}

// check finds, in order, a moment for all that the client held. Unless it then
// got a whole result, no commit on the way may have changed its rows.
func (w watch) check(t *testing.T, moments []moment) {
	i := slices.IndexFunc(moments, func(m moment) bool { return m.at.Equal(w.since) })
	for n, held := range w.history {
		for ; moments[i].seq != held.seq || !slices.Equal(moments[i].granted(w), held.rows); i++ {
			require.Less(t, i+1, len(moments), "message %d of %s, at seq %d, fits no moment: %v", n, w.user, held.seq, held.rows)
			if next := moments[i+1]; !held.whole && next.seq != moments[i].seq && next.seq < held.seq {
				require.Equal(t, next.granted(w), w.history[n-1].rows, "%s missed the commit %d", w.user, next.seq)
			}
		}
	}
}
