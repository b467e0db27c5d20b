package inspector

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/actorview/actorview/internal/admin"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/view"
)

// A reply has at most so many, the worst first. A search finds the others.
const maxNodes, maxMembers, maxSources = 60, 30, 8

type graphReply struct {
	// Age is that of the survey.
	Age    float64                 `json:"age"`
	Counts map[admin.Condition]int `json:"counts"`
	Nodes  []node                  `json:"nodes"`
	// Omitted counts the folds that match, and are not among the nodes.
	Omitted int `json:"omitted"`
}

type node struct {
	Key       string                  `json:"key"`
	Name      string                  `json:"name"`
	Template  bool                    `json:"template"`
	Condition admin.Condition         `json:"condition"`
	Mode      view.Mode               `json:"mode"`
	Views     int                     `json:"views"`
	Counts    map[admin.Condition]int `json:"counts"`
	// Reads are the keys of other nodes, and Sources the collections that none of those writes.
	Reads   []string `json:"reads"`
	Sources []string `json:"sources"`
}

// search is part of a name, a target or a partition, in lower case.
type search string

func searchOf(r *http.Request) search { return search(strings.ToLower(r.FormValue("q"))) }

func (s search) finds(text string) bool { return strings.Contains(strings.ToLower(text), string(s)) }

func (s search) findsMember(m member) bool { return s.finds(m.name) || s.finds(m.partition) }

func (s search) findsFold(f *fold) bool { return s.finds(f.name) || s.finds(f.target) }

func (s *Server) serveGraph(r *http.Request) (graphReply, error) {
	a, err := s.atlas.get(r.Context())
	if err != nil {
		return graphReply{}, err
	}
	reply := graphReply{Age: milliseconds(time.Since(a.made)), Counts: map[admin.Condition]int{}}
	sought := searchOf(r)
	var shown []*fold
	for _, f := range a.folds {
		for condition, n := range f.counts {
			reply.Counts[condition] += n
		}
		switch {
		case !sought.findsFold(f) && !slices.ContainsFunc(f.members, sought.findsMember):
		case len(shown) < maxNodes:
			shown = append(shown, f)
		default:
			reply.Omitted++
		}
	}
	for _, f := range shown {
		reply.Nodes = append(reply.Nodes, f.node(shown))
	}
	return reply, nil
}

func (f *fold) node(shown []*fold) node {
	worst := f.members[0]
	n := node{Key: f.key, Name: clip(f.name, maxName), Template: f.isTemplate, Condition: worst.condition, Mode: worst.mode(), Views: len(f.members), Counts: f.counts}
	written := map[string]bool{}
	for _, read := range f.reads {
		if slices.Contains(shown, read) {
			n.Reads, written[read.target] = append(n.Reads, read.key), true
		}
	}
	for _, collection := range f.collections {
		if !written[collection] && len(n.Sources) < maxSources {
			n.Sources = append(n.Sources, clip(collection, maxName))
		}
	}
	return n
}

type viewReply struct {
	Name    string        `json:"name"`
	Target  string        `json:"target"`
	Members []memberReply `json:"members"`
	Omitted int           `json:"omitted"`
	// Plan is that of the first member, if it has one.
	Plan *planner.Explanation `json:"plan"`
}

type memberReply struct {
	Name        string          `json:"name"`
	Partition   string          `json:"partition"`
	Condition   admin.Condition `json:"condition"`
	Detail      string          `json:"detail"`
	Lag         float64         `json:"lag"`
	CommittedAt float64         `json:"committedAt"`
}

func (s *Server) serveView(r *http.Request) (viewReply, error) {
	a, err := s.atlas.get(r.Context())
	if err != nil {
		return viewReply{}, err
	}
	f := a.byKey[r.FormValue("key")]
	if f == nil {
		return viewReply{}, errGone
	}
	members := f.members
	if sought := searchOf(r); !sought.findsFold(f) && slices.ContainsFunc(members, sought.findsMember) {
		members = slices.DeleteFunc(slices.Clone(members), func(m member) bool { return !sought.findsMember(m) })
	}
	reply := viewReply{Name: clip(f.name, maxName), Target: f.target, Omitted: max(0, len(members)-maxMembers)}
	for _, m := range members[:len(members)-reply.Omitted] {
		reply.Members = append(reply.Members, memberReply{clip(m.name, maxName), m.partition, m.condition, clip(m.detail, maxText), milliseconds(m.lag), m.committedAt})
	}
	if first := members[0]; first.plan != nil {
		reply.Plan = new(first.plan.Explain(first.indexField))
	}
	return reply, nil
}
