package view

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// DefaultHold is how long a change of a high-churn field is held, unless the view says.
const DefaultHold = time.Minute

// maxHold keeps the stored position, which cannot pass a held change, within a usual oplog.
const maxHold = time.Hour

// Churn is a field of the result whose changes need not be stored at once.
type Churn struct {
	// Path is dotted, and leads through documents only.
	Path string
	// Hold is the longest that a change waits.
	Hold time.Duration
	// MinDelta is the distance from the stored number at which a change is stored at once. Zero means none.
	MinDelta float64
	// Volatile means that subscribers get each change at once all the same.
	Volatile bool
}

func (d *Definition) readChurn() error {
	if err := cmp.Or(d.readCoalesce(), d.readVolatile()); err != nil {
		return err
	}
	for i, c := range d.Churn {
		if parts := strings.Split(c.Path, "."); slices.Contains(parts, "") || parts[0] == "_id" {
			return fmt.Errorf("%q cannot be a high-churn field; name a field of the result other than _id", c.Path)
		}
		for _, other := range d.Churn[:i] {
			if strings.HasPrefix(c.Path+".", other.Path+".") || strings.HasPrefix(other.Path+".", c.Path+".") {
				return fmt.Errorf("coalesce and volatile name %q twice; give each field one rule", min(c.Path, other.Path))
			}
		}
	}
	return nil
}

func (d *Definition) readCoalesce() error {
	v, present := d.field("coalesce")
	if !present {
		return nil
	}
	rules, ok := v.DocumentOK()
	if !ok {
		return errors.New("coalesce must map fields to rules, as in {cpu: {minDelta: 1, minIntervalMs: 15000}}")
	}
	for path, rule := range raw.Fields(rules) {
		where := "coalesce." + path
		spec, err := knownFields(where, rule, "minDelta", "minIntervalMs", "follows")
		if err != nil {
			return err
		}
		c := Churn{Path: path}
		if follows := spec.Lookup("follows"); !follows.IsZero() {
			name, _ := follows.StringValueOK()
			leader, ok := rules.Lookup(name).DocumentOK()
			if elems, _ := spec.Elements(); !ok || !leader.Lookup("follows").IsZero() || len(elems) > 1 {
				return fmt.Errorf("%s: follows must stand alone, and name a field of coalesce that follows none", where)
			}
			spec = raw.Without(leader, "minDelta")
		}
		if delta := spec.Lookup("minDelta"); !delta.IsZero() {
			if c.MinDelta, ok = delta.AsFloat64OK(); !ok || !(c.MinDelta > 0) {
				return fmt.Errorf("%s.minDelta must be a number above zero, not %s", where, scalarOf(delta))
			}
		}
		if c.Hold, err = hold(where, spec, "minIntervalMs"); err != nil {
			return err
		}
		d.Churn = append(d.Churn, c)
	}
	return nil
}

func (d *Definition) readVolatile() error {
	v, present := d.field("volatile")
	if !present {
		return nil
	}
	spec, err := knownFields("volatile", v, "fields", "sequenceEveryMs")
	if err != nil {
		return err
	}
	paths, ok := stringList(spec.Lookup("fields"))
	if !ok {
		return errors.New(`volatile.fields must be an array of fields of the result, as in ["cpu"]`)
	}
	every, err := hold("volatile", spec, "sequenceEveryMs")
	for _, path := range paths {
		d.Churn = append(d.Churn, Churn{Path: path, Hold: every, Volatile: true})
	}
	return err
}

// knownFields returns a document that has none but the known fields.
func knownFields(where string, v bson.RawValue, known ...string) (bson.Raw, error) {
	spec, ok := v.DocumentOK()
	if !ok {
		return nil, fmt.Errorf("%s must be a document with the fields %s", where, strings.Join(known, ", "))
	}
	for name := range raw.Fields(spec) {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s has the unknown field %q; it takes %s", where, name, strings.Join(known, ", "))
		}
	}
	return spec, nil
}

func hold(where string, spec bson.Raw, name string) (time.Duration, error) {
	v := spec.Lookup(name)
	if v.IsZero() {
		return DefaultHold, nil
	}
	ms, ok := integer(v)
	if !ok || ms < 0 || ms > maxHold.Milliseconds() {
		return 0, fmt.Errorf("%s.%s must be whole milliseconds from 0 to %d, not %s", where, name, maxHold.Milliseconds(), scalarOf(v))
	}
	return time.Duration(ms) * time.Millisecond, nil
}
