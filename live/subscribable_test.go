package live

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/view"
)

func TestParseSubscribable(t *testing.T) {
	got, err := ParseSubscribable(view.Layout{}, mongotest.Doc(t, `{
		"_id": "venue_detail", "targetCollection": "venues", "note": "the application's",
		"params": {"venue_id": {"field": "_id", "type": "int"}},
		"allow": [{"everyone": true}, {"field": "owner.id"},
			{"field": "org", "via": {"collection": "acts_for", "on": "org_id", "user": "user_id", "match": {"valid_to": null}}}]}`))
	require.NoError(t, err)
	require.Equal(t, Subscribable{
		Name: "venue_detail", Target: "venues", Params: []Param{{"venue_id", "_id", ParamInt}},
		Allow: []Rule{{Everyone: true}, {Field: "owner.id"},
			{Field: "org", Via: &Via{"acts_for", "org_id", "user_id", mongotest.Doc(t, `{"valid_to": null}`)}}},
	}, got)
}

func TestMalformedSubscribables(t *testing.T) {
	with := func(fields string) string { return `{"_id": "s", "targetCollection": "t", ` + fields + `}` }
	rule := func(rule string) string { return with(`"allow": [` + rule + `]`) }
	via := func(more string) string {
		return rule(`{"field": "f", "via": {"collection": "c", "on": "o", "user": "u", ` + more + `}}`)
	}
	for doc, want := range map[string]string{
		`{"_id": 5, "targetCollection": "t"}`:                                "_id must be",
		`{"_id": "s"}`:                                                       "targetCollection must name",
		with(`"_part": "acme"`):                                              "serves every partition, so it cannot have _part",
		with(`"partitioning": "each"`):                                       "cannot have partitioning",
		with(`"params": []`):                                                 "params must map",
		with(`"params": {"p": {"field": "f", "type": "date"}}`):              "params.p: type must be one of",
		with(`"params": {"p": {"field": "$f", "type": "int"}}`):              "params.p: field must be",
		with(`"params": {"subscription_id": {"field": "f", "type": "int"}}`): "the protocol uses this name",
		with(`"allow": {"everyone": true}`):                                  "allow must be an array",
		rule(`{}`):                                                           "allow.0: field must be",
		rule(`{"everyone": false}`):                                          "everyone must be true",
		rule(`{"everyone": true, "field": "f"}`):                             "stand alone",
		rule(`{"field": "f", "vai": {}}`):                                    `"vai" is unknown`,
		rule(`{"field": "f", "via": null}`):                                  "via: it must be a document",
		rule(`{"field": "f", "via": {"collection": "c", "on": "o"}}`):        "via: user must be",
		via(`"mtach": {}`):                                                   `"mtach" is unknown`,
		via(`"match": null`):                                                 "match must be a query",
		via(`"match": {"$where": "true"}`):                                   "$where",
		via(`"match": {"$expr": {"$gt": ["$until", "$$NOW"]}}`):              "match uses $$NOW",
	} {
		_, err := ParseSubscribable(view.Layout{}, mongotest.Doc(t, doc))
		require.ErrorContains(t, err, want, doc)
	}
}
