package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
)

// Severity says what a finding means for the views.
type Severity string

// The severities.
const (
	Fine Severity = "ok"
	// Improvable is for what costs time, and a Problem keeps views from being kept.
	Improvable Severity = "advice"
	Problem    Severity = "problem"
	Unknown    Severity = "unknown"
	Fixed      Severity = "fixed"
)

// The checks whose findings Doctor can fix.
const (
	CheckIndexes   = "indexes"
	CheckPreImages = "pre-images"
)

const (
	usualHistory   = 5 * time.Minute
	minOplogWindow = time.Hour
)

// Finding is the result of one check.
type Finding struct {
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	Detail   string   `json:"detail"`
	Remedy   string   `json:"remedy,omitempty"`

	fix func(context.Context) error
}

// Doctor checks the deployment. It changes only what the checks named in fix find.
func (a *Admin) Doctor(ctx context.Context, fix []string) ([]Finding, error) {
	hello, err := server.SayHello(ctx, a.db)
	if err != nil {
		return nil, err
	}
	findings := []Finding{topology(hello), a.version(ctx, hello), a.privileges(ctx)}
	if findings[0].Severity == Problem || findings[1].Severity == Problem {
		return findings, nil
	}
	findings = append(findings, a.oplog(ctx), a.history(ctx))
	s, err := a.Survey(ctx)
	if server.HasCode(err, server.Unauthorized) && findings[2].Severity == Problem {
		return findings, nil
	} else if err != nil {
		return nil, err
	}
	images, err := a.preImages(ctx, s)
	if err != nil {
		return nil, err
	}
	indexes, err := a.missingIndexes(ctx, s)
	if err != nil {
		return nil, err
	}
	findings = slices.Concat(findings, []Finding{s.engineFinding()}, images, indexes)
	for i, f := range findings {
		if f.fix == nil || !slices.Contains(fix, f.Check) {
			continue
		}
		if err := f.fix(ctx); err != nil {
			findings[i].Severity, findings[i].Detail = Problem, fmt.Sprintf("%s; fixing it failed: %v", f.Detail, err)
		} else {
			findings[i].Severity = Fixed
		}
	}
	return findings, nil
}

func finding(check string, severity Severity, detail, remedy string) Finding {
	return Finding{Check: check, Severity: severity, Detail: detail, Remedy: remedy}
}

func topology(hello server.Hello) Finding {
	switch {
	case hello.Sharded():
		return finding("topology", Improvable, "a sharded cluster, where views run in full and an idle shard delays events",
			"start the shards and the config servers with --setParameter periodicNoopIntervalSecs=1")
	case hello.ReplicaSet == "":
		return finding("topology", Problem, "a standalone server, which has no change streams or transactions",
			"start it with --replSet rs0, and run rs.initiate() once")
	}
	return finding("topology", Fine, "the replica set "+hello.ReplicaSet, "")
}

func (a *Admin) runAsAdmin(ctx context.Context, command bson.D) (bson.Raw, error) {
	return a.db.Client().Database("admin").RunCommand(ctx, command).Raw()
}

func (a *Admin) version(ctx context.Context, hello server.Hello) Finding {
	reply, _ := a.runAsAdmin(ctx, raw.D("buildInfo", 1)) // The wire version is enough to judge by.
	version, ok := reply.Lookup("version").StringValueOK()
	if !ok {
		version = fmt.Sprintf("with wire version %d", hello.WireVersion)
	}
	if hello.WireVersion < server.Wire60 {
		return finding("version", Problem, "MongoDB "+version, "upgrade to 6.0 or later")
	}
	return finding("version", Fine, "MongoDB "+version, "")
}

var neededActions = []string{"changeStream", "createCollection", "createIndex", "find", "insert", "listCollections", "listIndexes", "remove", "update"}

func (a *Admin) privileges(ctx context.Context) Finding {
	const check = "privileges"
	var status struct {
		AuthInfo struct {
			Users      []struct{ User, DB string } `bson:"authenticatedUsers"`
			Privileges []struct {
				Resource struct {
					DB, Collection *string
					AnyResource    bool `bson:"anyResource"`
				}
				Actions []string
			} `bson:"authenticatedUserPrivileges"`
		} `bson:"authInfo"`
	}
	if err := a.db.RunCommand(ctx, raw.D("connectionStatus", 1, "showPrivileges", true)).Decode(&status); err != nil {
		return finding(check, Unknown, err.Error(), "make sure that the user has the readWrite role on "+a.db.Name())
	}
	if len(status.AuthInfo.Users) == 0 {
		if _, err := a.db.ListCollectionNames(ctx, bson.D{}); server.HasCode(err, server.Unauthorized) {
			return finding(check, Problem, "the server needs a login", "put a user with the readWrite role on "+a.db.Name()+" in the URI")
		}
		return finding(check, Fine, "the server asks for no login", "")
	}
	missing, user := slices.Clone(neededActions), status.AuthInfo.Users[0]
	for _, p := range status.AuthInfo.Privileges {
		r := p.Resource
		if r.AnyResource || r.DB != nil && r.Collection != nil && *r.Collection == "" && (*r.DB == "" || *r.DB == a.db.Name()) {
			missing = slices.DeleteFunc(missing, func(action string) bool {
				return slices.Contains(p.Actions, action) || slices.Contains(p.Actions, "anyAction")
			})
		}
	}
	if len(missing) > 0 {
		return finding(check, Problem, fmt.Sprintf("%s lacks %s on %s", user.User, strings.Join(missing, ", "), a.db.Name()),
			fmt.Sprintf(`db.getSiblingDB(%q).grantRolesToUser(%q, [{role: "readWrite", db: %q}])`, user.DB, user.User, a.db.Name()))
	}
	return finding(check, Fine, user.User+" may do all that the engine does", "")
}

func (a *Admin) oplog(ctx context.Context) Finding {
	const check = "oplog"
	local := a.db.Client().Database("local")
	var first, last struct{ Wall time.Time }
	var stats struct {
		Size    float64
		MaxSize float64 `bson:"maxSize"`
	}
	end := func(direction int) *options.FindOneOptionsBuilder {
		return options.FindOne().SetSort(raw.D("$natural", direction)).SetProjection(raw.D("wall", true))
	}
	if cmp.Or(
		local.Collection("oplog.rs").FindOne(ctx, bson.D{}, end(1)).Decode(&first),
		local.Collection("oplog.rs").FindOne(ctx, bson.D{}, end(-1)).Decode(&last),
		local.RunCommand(ctx, raw.D("collStats", "oplog.rs")).Decode(&stats),
	) != nil {
		return finding(check, Unknown, "this connection cannot read the oplog", "run rs.printReplicationInfo() on a primary, as an administrator")
	}
	window := last.Wall.Sub(first.Wall).Round(time.Second)
	switch {
	case stats.Size < stats.MaxSize/2:
		return finding(check, Fine, fmt.Sprintf("it goes back %s, and is less than half full", window), "")
	case window < minOplogWindow:
		return finding(check, Improvable, fmt.Sprintf("it goes back %s; after a longer stop every view runs in full", window),
			"db.adminCommand({replSetResizeOplog: 1, minRetentionHours: 24})")
	}
	return finding(check, Fine, fmt.Sprintf("it goes back %s", window), "")
}

func (a *Admin) history(ctx context.Context) Finding {
	const check, parameter = "history", "minSnapshotHistoryWindowInSeconds"
	reply, _ := a.runAsAdmin(ctx, raw.D("getParameter", 1, parameter, 1))
	seconds, ok := reply.Lookup(parameter).AsInt64OK()
	window := time.Duration(seconds) * time.Second
	switch {
	case !ok:
		return finding(check, Unknown, "this connection cannot read "+parameter, fmt.Sprintf("run db.adminCommand({getParameter: 1, %s: 1}) as an administrator", parameter))
	case window < usualHistory:
		return finding(check, Improvable, fmt.Sprintf("snapshots last %s, and a view whose pipeline takes longer is errored", window),
			fmt.Sprintf("db.adminCommand({setParameter: 1, %s: %.0f})", parameter, usualHistory.Seconds()))
	}
	return finding(check, Fine, fmt.Sprintf("snapshots last %s", window), "")
}

func (s *Survey) engineFinding() Finding {
	if !s.Engine.Running {
		return finding("engine", Improvable, "none is running", "start one with actorview run")
	}
	return finding("engine", Fine, "running", "")
}

// preImages looks at the sources whose updates and deletes must be traced to a partition.
func (a *Admin) preImages(ctx context.Context, s *Survey) (findings []Finding, err error) {
	sources := map[string]bool{}
	for _, v := range s.Views {
		if v.Plan != nil && v.isPartitioned() {
			for source, watch := range v.Plan.Watches {
				sources[source] = !watch.Shared
			}
		}
	}
	for _, v := range s.Views {
		delete(sources, v.Target) // A row's _id tells its partition.
	}
	maps.DeleteFunc(sources, func(_ string, partitioned bool) bool { return !partitioned })
	without, err := a.db.ListCollectionNames(ctx, raw.D("name", raw.D("$in", slices.AppendSeq([]string{}, maps.Keys(sources))),
		"type", "collection", "options.changeStreamPreAndPostImages.enabled", raw.D("$ne", true)))
	if err != nil {
		return nil, err
	}
	for _, source := range slices.Sorted(slices.Values(without)) {
		f := finding(CheckPreImages, Improvable, source+" has none; they would save a read for each batch of updates, and cost storage",
			fmt.Sprintf("db.runCommand({collMod: %q, changeStreamPreAndPostImages: {enabled: true}})", source))
		f.fix = func(ctx context.Context) error {
			return a.db.RunCommand(ctx, raw.D("collMod", source, "changeStreamPreAndPostImages", raw.D("enabled", true))).Err()
		}
		findings = append(findings, f)
	}
	if len(findings) == 0 {
		findings = append(findings, finding(CheckPreImages, Fine, "no source would gain from them", ""))
	}
	return findings, nil
}

func (a *Admin) missingIndexes(ctx context.Context, s *Survey) (findings []Finding, err error) {
	advice, err := a.advise(ctx, s.Views)
	if err != nil {
		return nil, err
	}
	for _, index := range advice {
		if !index.Exists {
			f := finding(CheckIndexes, Improvable, fmt.Sprintf("%s lacks an index %s", index.Collection, index.Reason), index.Call())
			f.fix = func(ctx context.Context) error { return a.createIndex(ctx, index.Index) }
			findings = append(findings, f)
		}
	}
	if len(findings) == 0 {
		findings = append(findings, finding(CheckIndexes, Fine, "the views have all that they want", ""))
	}
	return findings, nil
}
