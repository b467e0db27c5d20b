package guard

import (
	"maps"
	"slices"
)

// Stage is the guard's verdict on a stage name.
type Stage struct {
	Name string
	// Refused is the reason, or empty for a stage that is accepted.
	Refused string
}

// Stages lists the stages that the guard knows, sorted by name. It refuses all others.
func Stages() []Stage {
	stages := make([]Stage, 0, len(verdicts))
	for _, name := range slices.Sorted(maps.Keys(verdicts)) {
		stages = append(stages, Stage{Name: name, Refused: verdicts[name]})
	}
	return stages
}

const (
	accepted    = ""
	writes      = "it writes to a collection; remove it"
	aboutServer = "it reports on the server, not on a partition's documents; remove it"
	streams     = "it belongs to a change stream; remove it"
	searches    = "it ranks documents against those of every partition; use $match, with $text if need be"
)

var verdicts = map[string]string{
	"$addFields":       accepted,
	"$bucket":          accepted,
	"$bucketAuto":      accepted,
	"$count":           accepted,
	"$densify":         accepted,
	"$documents":       accepted,
	"$facet":           accepted,
	"$fill":            accepted,
	"$geoNear":         accepted,
	"$graphLookup":     accepted,
	"$group":           accepted,
	"$limit":           accepted,
	"$lookup":          accepted,
	"$match":           accepted,
	"$project":         accepted,
	"$redact":          accepted,
	"$replaceRoot":     accepted,
	"$replaceWith":     accepted,
	"$sample":          accepted,
	"$set":             accepted,
	"$setWindowFields": accepted,
	"$skip":            accepted,
	"$sort":            accepted,
	"$sortByCount":     accepted,
	"$unionWith":       accepted,
	"$unset":           accepted,
	"$unwind":          accepted,

	"$merge": writes,
	"$out":   writes,

	"$collStats":               aboutServer,
	"$currentOp":               aboutServer,
	"$indexStats":              aboutServer,
	"$listCatalog":             aboutServer,
	"$listClusterCatalog":      aboutServer,
	"$listLocalSessions":       aboutServer,
	"$listSampledQueries":      aboutServer,
	"$listSearchIndexes":       aboutServer,
	"$listSessions":            aboutServer,
	"$planCacheStats":          aboutServer,
	"$querySettings":           aboutServer,
	"$queryStats":              aboutServer,
	"$shardedDataDistribution": aboutServer,

	"$changeStream":                streams,
	"$changeStreamSplitLargeEvent": streams,

	"$rankFusion":   searches,
	"$scoreFusion":  searches,
	"$search":       searches,
	"$searchMeta":   searches,
	"$vectorSearch": searches,
}

// options gives the type of each option of the stages that read a collection.
// An option outside it is refused, since it could name another place to read.
var options = map[string]map[string]kind{
	"$lookup": {
		"from": aCollection, "as": aString, "localField": aString, "foreignField": aString,
		"let": aDocument, "pipeline": aPipeline,
	},
	"$unionWith": {"coll": aCollection, "pipeline": aPipeline},
	"$graphLookup": {
		"from": aCollection, "as": aString, "startWith": anything, "connectFromField": aString,
		"connectToField": aString, "maxDepth": anything, "depthField": aString, "restrictSearchWithMatch": aDocument,
	},
	"$geoNear": {
		"near": anything, "distanceField": aString, "spherical": anything, "minDistance": anything,
		"maxDistance": anything, "query": aDocument, "distanceMultiplier": anything, "includeLocs": aString,
		"key": aString, "uniqueDocs": anything,
	},
}

// A kind is a type of option, in the words of a refusal.
type kind string

const (
	anything    kind = "any value"
	aString     kind = "a string"
	aDocument   kind = "a document"
	aPipeline   kind = "an array of stages"
	aCollection kind = "the name of a collection in this database"
)
