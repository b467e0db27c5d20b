package planner

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/fold"
	"github.com/actorview/actorview/internal/raw"
)

var wholeDocument = raw.Value("$$ROOT")

// accumulated is one field of a $group as the user wrote it.
type accumulated struct {
	name     string
	spec     fold.Spec
	argument bson.RawValue
	sortBy   bson.RawValue
}

func planGroup(d draft, stage bson.Raw) (draft, string, error) {
	_, spec := raw.First(stage)
	key := field(spec, "_id")
	if key.IsZero() {
		return nil, "", errMalformed
	}
	var outputs []accumulated
	for name, v := range raw.Children(spec) {
		if name == "_id" {
			continue
		}
		output, ok := parseAccumulator(name, v)
		if !ok {
			op, _ := operator(v)
			next, err := d.narrowedFor([]bson.Raw{stage}).rescan(groupKey(key), stage)
			return next, fmt.Sprintf("%s cannot be undone, so the server evaluates the changed groups again", op), err
		}
		outputs = append(outputs, output)
	}
	group, err := d.fold(groupKey(key), outputs...)
	return over(group), "folds the changed documents into their groups", err
}

func parseAccumulator(name string, v bson.RawValue) (accumulated, bool) {
	op, argument := operator(v)
	a := accumulated{name: name, spec: fold.Spec{Op: op}, argument: argument}
	if op == "$count" {
		a.spec.Op, a.argument = "$sum", raw.Value(1)
	}
	if strings.HasSuffix(op, "N") {
		n, ok := count(field(argument, "n"))
		if !ok || n == 0 {
			return a, false
		}
		a.spec.N, a.argument = n, field(argument, "input")
	}
	if strings.HasPrefix(op, "$top") || strings.HasPrefix(op, "$bottom") {
		a.argument, a.sortBy = field(argument, "output"), field(argument, "sortBy")
		if _, _, err := parseSort(a.sortBy); err != nil {
			return a, false
		}
	}
	return a, fold.Supports(a.spec.Op) && !a.argument.IsZero()
}

// groupKey returns an expression for the key that $group would make. In a
// document of one field, and only there, $group turns a missing value into null.
func groupKey(key bson.RawValue) bson.RawValue {
	doc, _ := key.DocumentOK()
	if elems, _ := doc.Elements(); len(elems) != 1 || strings.HasPrefix(elems[0].Key(), "$") {
		return key
	}
	name, v := raw.First(doc)
	return raw.Value(raw.D(name, raw.D("$ifNull", bson.A{v, nil})))
}

// fold closes the draft as the input of a new group.
func (d draft) fold(key bson.RawValue, outputs ...accumulated) (*Group, error) {
	group, term, ordered := &Group{}, raw.D(TermKey, key), false
	for i, a := range outputs {
		output := Output{Name: a.name, Spec: a.spec, Argument: fmt.Sprint("a", i)}
		same := slices.IndexFunc(outputs[:i], func(b accumulated) bool { return b.argument.Equal(a.argument) })
		if same >= 0 {
			output.Argument = group.Outputs[same].Argument
		} else {
			term = append(term, bson.E{Key: output.Argument, Value: a.argument})
		}
		if sortBy, inputs, err := parseSort(a.sortBy); err == nil {
			output.SortBy, output.SortArgument = sortBy, fmt.Sprint("s", i)
			term = append(term, bson.E{Key: output.SortArgument, Value: inputs})
		}
		ordered = ordered || fold.Ordered(a.spec.Op)
		group.Outputs = append(group.Outputs, output)
	}
	var err error
	if group.Input, err = d.terms(term, key, ordered); err != nil {
		return nil, err
	}
	return group, nil
}

// gather makes a group whose bags hold the documents of each key, in order.
func (d draft) gather(key bson.RawValue) (*Group, error) {
	return d.fold(key, accumulated{name: Bag, spec: fold.Spec{Op: "$push"}, argument: wholeDocument})
}

// gatherAll makes a group of one row, whose bag holds every document.
func (d draft) gatherAll() (*Group, error) {
	group, err := d.gather(raw.Null)
	if err == nil {
		group.Always = true
	}
	return group, err
}

// rescan has the server run a stage on all the documents of each changed key.
// Each key gets a sub-pipeline of its own: the server's sort is not stable, so
// ties would otherwise fall by which keys happen to be evaluated together.
func (d draft) rescan(key bson.RawValue, stage bson.Raw) (draft, error) {
	if isConstant(key) && !d.isGrouped() {
		return nil, errors.New("every change would evaluate all of its input again")
	}
	group, err := d.gather(key)
	if err != nil {
		return nil, err
	}
	spreadBag := []bson.Raw{raw.Doc("$unwind", "$"+Bag), raw.Doc("$replaceWith", "$"+Bag)}
	alone := slices.Concat(
		[]bson.Raw{raw.Doc("$documents", bson.A{bson.D{}}), raw.Doc("$replaceWith", raw.D(Bag, "$$bag"))},
		spreadBag, []bson.Raw{stage})
	return over(group).then(raw.Doc("$lookup", raw.D("let", raw.D("bag", "$"+Bag), "pipeline", alone, "as", Bag))).then(spreadBag...), nil
}

func isConstant(expression bson.RawValue) bool {
	text, _ := expression.StringValueOK()
	return !strings.HasPrefix(text, "$") && expression.Type != bson.TypeEmbeddedDocument && expression.Type != bson.TypeArray
}

// keyOrigin finds a stored field that gives the group key, or one field of it.
func keyOrigin(key bson.RawValue, stages []bson.Raw) (keyField, path string) {
	stored := func(expression bson.RawValue) string {
		if op, arguments := operator(expression); op == "$ifNull" {
			if both := elements(arguments); len(both) == 2 && both[1].Type == bson.TypeNull {
				expression = both[0]
			}
		}
		if path, ok := fieldPath(expression); ok {
			if origin, _ := trace(path, stages); origin.Join == FromInput {
				return origin.Path
			}
		}
		return ""
	}
	if op, _ := operator(key); op != "" || key.Type != bson.TypeEmbeddedDocument {
		return "", stored(key)
	}
	for name, part := range raw.Children(key) {
		if path := stored(part); path != "" {
			return name, path
		}
	}
	return "", ""
}
