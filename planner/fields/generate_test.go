package fields_test

import (
	"math/rand/v2"
	"regexp"
	"strings"
)

// grammar gives the forms of each <symbol>, in Extended JSON. Few names are
// used, so that stages and updates often meet. A form that is listed twice is
// twice as likely.
var grammar = map[string][]string{
	"name":   {"a", "b", "c", "d"},
	"path":   {"<name>", "<name>", "<name>.<name>", "<name>.<name>", "<name>.<name>.<name>"},
	"place":  {"<path>", "<path>", "<name>.0", "<name>.1.<name>"},
	"scalar": {"0", "1", "2", "null", `"x"`},
	"leaf":   {"<scalar>", "<scalar>", `{"<name>": <scalar>}`, "[<scalar>, <scalar>]", "[]"},
	"object": {`{"a": <leaf>, "b": <leaf>}`, `{"d": <leaf>, "c": <leaf>, "a": <leaf>}`, `{"0": <leaf>, "b": <leaf>}`},
	"value":  {"<leaf>", "<object>", "<object>", "[<object>, <object>]", "[<object>, <leaf>, [<object>]]"},
	"fields": {`"a": <value>, "b": <value>, "c": <value>, "d": <value>`, `"c": <value>, "a": <value>, "b": <value>`},
	"update": {
		`{"$set": {"<place>": <value>}}`, `{"$set": {"<place>": <scalar>}}`, `{"$unset": {"<place>": 1}}`,
		`{"$push": {"<path>": <object>}}`, `{"$pop": {"<path>": 1}}`, `{"$rename": {"<path>": "<path>"}}`,
	},
	"array": {`{"$cond": [{"$isArray": "$a"}, "$a", []]}`, `{"$cond": [{"$isArray": "$b.a"}, "$b.a", []]}`, `["$<path>", "$<path>"]`},
	"expr": {
		`"$<path>"`, `"$<path>"`, `"$<path>"`, `"$<path>"`, `"$<place>"`, `"$$ROOT"`, `"$$CURRENT.<path>"`, `"$$REMOVE"`,
		`{"a": <expr>, "b": <expr>}`, `{"0": <expr>}`, `[<expr>]`, `{"$type": "$<path>"}`, `{"$size": <array>}`,
		`{"$ifNull": [<expr>, <expr>]}`, `{"$cond": ["$<path>", <expr>, <expr>]}`, `{"$eq": [<expr>, <expr>]}`,
		`{"$first": <array>}`, `{"$arrayElemAt": [<array>, 1]}`, `{"$slice": [<array>, 1]}`, `{"$concatArrays": [<array>, <array>]}`,
		`{"$sortArray": {"input": <array>, "sortBy": {"a": 1, "b.c": -1}}}`, `{"$sortArray": {"input": <array>, "sortBy": 1}}`,
		`{"$abs": "$<name>.<name>.<name>"}`, `{"$getField": "<name>"}`, `{"$getField": {"field": "<name>", "input": {"a": <expr>}}}`,
		`{"$mergeObjects": [{"a": <expr>}, "$$ROOT"]}`, `{"$objectToArray": {"a": <expr>}}`,
		`{"$map": {"input": <array>, "in": {"a": "$$this.<name>", "b": <expr>}}}`,
		`{"$filter": {"input": <array>, "as": "v", "cond": "$$v.<name>"}}`,
		`{"$reduce": {"input": <array>, "initialValue": <expr>, "in": ["$$value.<name>", "$$this.<name>"]}}`,
		`{"$let": {"vars": {"v": <expr>}, "in": {"$let": {"vars": {"v": "$$v.<name>"}, "in": ["$$v.<name>", <expr>]}}}}`,
		`{"$let": {"vars": {"CURRENT": {"a": "$<path>"}}, "in": <expr>}}`,
	},
	"filter": {
		`{"<place>": {"$ne": <scalar>}}`, `{"<place>": {"$exists": true}}`, `{"<place>": null}`, `{"<path>": {"$ne": []}}`,
		`{"<path>": {"$not": {"$elemMatch": {"<name>": 1}}}}`, `{"$nor": [{"<path>": {"$size": 2}}, {"<path>": {"$type": "int"}}]}`,
		`{"$or": [<filter>, <filter>]}`, `{"$expr": <expr>}`, `{"$jsonSchema": {"required": ["<name>"]}}`,
	},
	"stage": {
		`{"$match": <filter>}`, `{"$set": {"<path>": <expr>}}`, `{"$set": {"a": <expr>, "b": {"<name>": <expr>}}}`,
		`{"$unset": "<path>"}`, `{"$project": {"<path>": 0}}`, `{"$project": {"_id": 0}}`,
		`{"$project": {"a.<name>": 1, "b": 1, "c": {"<name>": <expr>}}}`, `{"$project": {"<path>": <expr>}}`,
		`{"$unwind": "$<path>"}`, `{"$unwind": {"path": "$<path>", "preserveNullAndEmptyArrays": true}}`,
		`{"$unwind": {"path": "$a.<name>", "includeArrayIndex": "b.<name>"}}`,
		`{"$replaceWith": {"a": <expr>, "b": <expr>}}`, `{"$sort": {"<place>": 1, "_id": 1}}, {"$limit": 3}`,
		`{"$group": {"_id": <expr>, "a": {"$push": <expr>}, "b": {"$first": <expr>}, "c": {"$max": <expr>}}}, {"$sort": {"_id": 1}}`,
		`{"$group": {"_id": 0, "a": {"$top": {"sortBy": {"<path>": 1, "_id": 1}, "output": <expr>}}}}`,
		`{"$bucket": {"groupBy": "$<path>", "boundaries": [0, 2], "default": 9, "output": {"a": {"$last": <expr>}}}}`,
		`{"$setWindowFields": {"partitionBy": {"$type": "$<path>"}, "sortBy": {"_id": 1}, "output": {"<name>": {"$push": <expr>}}}}`,
		`{"$fill": {"sortBy": {"_id": 1}, "output": {"<name>": {"method": "locf"}}}}`,
		`{"$redact": {"$cond": [{"$eq": ["$<name>", 1]}, "$$PRUNE", "$$DESCEND"]}}`,
		`{"$lookup": {"from": "right", "localField": "<place>", "foreignField": "<place>", "as": "<path>"}}`,
		`{"$lookup": {"from": "right", "let": {"v": <expr>}, "as": "<name>", "pipeline": [{"$set": {"<name>": "$$v.<name>"}}, <stage>]}}`,
		`{"$graphLookup": {"from": "right", "startWith": "$<path>", "connectFromField": "<path>", "connectToField": "<path>",
			"restrictSearchWithMatch": <filter>, "as": "g"}}, {"$set": {"g": {"$max": "$g.<name>"}}}, {"$set": {"<name>": "$g"}}`,
		`{"$unionWith": {"coll": "right", "pipeline": [<stage>]}}`, `{"$facet": {"a": [{"$match": <filter>}], "b": [{"$project": {"<path>": 1}}]}}`,
	},
	"last": {
		`{"$project": {"<path>": 1}}`, `{"$project": {"a.<name>": 1, "b": 1}}`, `{"$replaceWith": {"v": <expr>}}`,
		`{"$replaceWith": {"v": "$<path>"}}`, `{"$count": "n"}`,
	},
	"pipeline": {"[<last>]", "[<stage>, <last>]", "[<stage>, <last>]", "[<stage>, <stage>, <last>]", "[<stage>, <stage>, <stage>, <last>]"},
}

var symbol = regexp.MustCompile(`<\w+>`)

// generate replaces each symbol of a form by one of its own forms, until none is left.
func generate(random *rand.Rand, form string) string {
	return symbol.ReplaceAllStringFunc(form, func(name string) string {
		forms := grammar[strings.Trim(name, "<>")]
		return generate(random, forms[random.IntN(len(forms))])
	})
}
