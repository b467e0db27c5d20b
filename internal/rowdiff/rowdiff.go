// Package rowdiff compares two results of a pipeline as multisets, and allows
// them to differ only where the server may give several results. Rows wait in
// spools, so that memory holds a few dozen bytes of each.
package rowdiff

import (
	"crypto/sha256"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/spool"
	"github.com/actorview/actorview/internal/value"
)

// Difference is a row that is missing, with no Stored; extra, with no Expected; or changed.
type Difference struct{ Expected, Stored bson.Raw }

// Report counts the rows by how they compare.
type Report struct {
	Equal int
	// Allowed rows differ as two right results can.
	Allowed                 int
	Missing, Extra, Changed int
	// Samples are the first differences, changed rows first.
	Samples []Difference
}

// Differences is the number of rows that are wrong.
func (r Report) Differences() int { return r.Missing + r.Extra + r.Changed }

// Comparison gathers both results. Close frees it.
type Comparison struct{ expected, stored *spool.Spool }

// New returns an empty comparison.
func New() *Comparison { return &Comparison{new(spool.Spool), new(spool.Spool)} }

// AddExpected adds a row of the pipeline's result.
func (c *Comparison) AddExpected(row bson.Raw) error { return c.expected.Add(row) }

// AddStored adds a row of the view.
func (c *Comparison) AddStored(row bson.Raw) error { return c.stored.Add(row) }

// Close removes the temporary files.
func (c *Comparison) Close() {
	c.expected.Close()
	c.stored.Close()
}

// Report uses up the rows, and keeps at most so many samples.
func (c *Comparison) Report(latitude Latitude, samples int) (r Report, err error) {
	if r.Equal, err = c.cancel(exactForm, nil); err != nil {
		return r, err
	}
	if r.Allowed, err = c.cancel(latitude.form, nil); err != nil {
		return r, err
	}
	if latitude.rows == open {
		r.Allowed += max(c.expected.Len(), c.stored.Len())
		return r, nil
	}
	if latitude.rows == tied && (latitude.repeats || latitude.of("_id")&anything != 0) {
		if err := c.cancelTies(latitude, &r); err != nil {
			return r, err
		}
	}
	if err := c.pairByID(&r, samples); err != nil {
		return r, err
	}
	if latitude.rows == tied {
		if err := c.cancelTies(latitude, &r); err != nil {
			return r, err
		}
	}
	r.Missing, r.Extra = c.expected.Len(), c.stored.Len()
	sample := func(d Difference) error {
		if len(r.Samples) < samples {
			r.Samples = append(r.Samples, Difference{slices.Clone(d.Expected), slices.Clone(d.Stored)})
		}
		return nil
	}
	if err := c.expected.Each(func(row bson.Raw) error { return sample(Difference{Expected: row}) }); err != nil {
		return r, err
	}
	err = c.stored.Each(func(row bson.Raw) error { return sample(Difference{Stored: row}) })
	return r, err
}

func (c *Comparison) cancelTies(latitude Latitude, r *Report) error {
	swapped, err := c.cancel(latitude.tieForm, nil)
	r.Allowed += swapped
	return err
}

// pairByID takes a missing and an extra row with one _id for a changed row.
func (c *Comparison) pairByID(r *Report, samples int) (err error) {
	unique := 0
	idForm := func(row bson.Raw) form {
		if id := row.Lookup("_id"); !id.IsZero() {
			return form{shape: value.AppendKey([]byte{0}, id)}
		}
		unique++
		return form{shape: raw.Doc("none", unique)}
	}
	sampled := map[int]int{}
	expected := c.expected
	c.expected = new(spool.Spool)
	defer expected.Close()
	if err := expected.Each(c.expected.Add); err != nil {
		return err
	}
	r.Changed, err = c.cancel(idForm, func(position int, stored bson.Raw) {
		if len(r.Samples) < samples {
			sampled[position], r.Samples = len(r.Samples), append(r.Samples, Difference{Stored: slices.Clone(stored)})
		}
	})
	if err != nil {
		return err
	}
	position := 0
	return expected.Each(func(row bson.Raw) error {
		if i, ok := sampled[position]; ok {
			r.Samples[i].Expected = slices.Clone(row)
		}
		position++
		return nil
	})
}

// cancel removes the pairs of an expected and a stored row that have the same
// form, and counts them. paired, if not nil, is told the expected row's position.
func (c *Comparison) cancel(formOf func(bson.Raw) form, paired func(int, bson.Raw)) (pairs int, err error) {
	if c.expected.Len() == 0 || c.stored.Len() == 0 {
		return 0, nil
	}
	before := *c
	defer before.Close()
	*c = *New()
	waiting := index{last: make(map[digest]int32, before.expected.Len()), sums: map[int32][]float64{}}
	if err := before.expected.Each(func(row bson.Raw) error { waiting.add(formOf(row)); return nil }); err != nil {
		return 0, err
	}
	err = before.stored.Each(func(row bson.Raw) error {
		position, found := waiting.take(formOf(row))
		if !found {
			return c.stored.Add(row)
		}
		if pairs++; paired != nil {
			paired(position, row)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	position := -1
	return pairs, before.expected.Each(func(row bson.Raw) error {
		if position++; waiting.earlier[position] == taken {
			return nil
		}
		return c.expected.Add(row)
	})
}

type digest [16]byte

func digestOf(f form) digest {
	sum := sha256.Sum256(f.shape)
	return digest(sum[:])
}

// index finds rows by their form. Those of one shape are a list of positions, from the last back.
type index struct {
	last    map[digest]int32
	earlier []int32
	sums    map[int32][]float64
}

const endOfList, taken = -1, -2

func (x *index) add(f form) {
	key, position := digestOf(f), int32(len(x.earlier))
	previous, ok := x.last[key]
	if !ok {
		previous = endOfList
	}
	if x.last[key], x.earlier = position, append(x.earlier, previous); f.sums != nil {
		x.sums[position] = f.sums
	}
}

func (x *index) take(f form) (position int, found bool) {
	key := digestOf(f)
	head, ok := x.last[key]
	if !ok {
		return 0, false
	}
	for link := &head; *link != endOfList; link = &x.earlier[*link] {
		if at := *link; areClose(x.sums[at], f.sums) {
			*link, x.earlier[at] = x.earlier[at], taken
			x.last[key] = head
			return int(at), true
		}
	}
	return 0, false
}
