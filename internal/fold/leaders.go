package fold

import (
	"math"
	"slices"
	"unsafe"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const (
	minReserve = 64
	// minUnsorted is how many new entries may always wait to be sorted.
	minUnsorted = 16
	// unbounded leaves room for a caller to ask for one entry more.
	unbounded = math.MaxInt - 1
)

// Leaders keeps the smallest entries of a multiset: those that are needed, and a
// reserve to take the place of any that leave. Entries compare by their order,
// then by their value's type and bytes.
//
// The smallest entry ever dropped is the boundary. Everything below it is kept
// and nothing above it, so what is kept is always a prefix of the whole multiset.
// It is therefore enough to add the smallest Kept(need)+1 entries of a larger one.
type Leaders struct {
	entries  []entry // distinct and in order up to sorted, then as they came
	sorted   int
	vacant   int    // sorted entries whose count has fallen to zero
	present  int    // the sum of the counts
	bytes    int    // held by the entries' data
	boundary *entry // nil until something is dropped
	need     int
	fromEnd  bool // keep the greatest entries, greatest first
}

// NewLeaders returns an empty set that can give its first need entries, or all
// of them if need is not positive.
func NewLeaders(need int) *Leaders { return &Leaders{need: need} }

// Kept returns the most entries, duplicates included, that NewLeaders(need)
// holds after a Remove or Values. With no bound, that is math.MaxInt-1.
func Kept(need int) int {
	reserve := max(minReserve, need/4)
	if need <= 0 || need > unbounded-reserve {
		return unbounded
	}
	return need + reserve
}

// Add copies an entry into the set, unless it lies past the boundary.
func (l *Leaders) Add(order []byte, v bson.RawValue) {
	t, kept := Term{Order: order, Value: v}, Kept(l.need)
	if side := l.sideOfBoundary(t); side > 0 || side == 0 && l.present >= kept {
		return
	}
	l.present++
	if i, found := l.search(l.sorted, t); found {
		if l.entries[i].count == 0 {
			l.vacant--
		}
		l.entries[i].count++
	} else {
		if i == len(l.entries) {
			l.sorted++
		}
		e := newEntry(t)
		l.entries = append(l.entries, e)
		l.bytes += cap(e.data)
	}
	// Settling costs a pass over the entries, so it waits for them to double,
	// unless it has nothing to sort.
	unsorted, excess := len(l.entries)-l.sorted, l.present-kept
	if unsorted > max(l.sorted, minUnsorted) || excess >= kept || excess > 0 && unsorted == 0 {
		l.settle()
	}
}

// Remove takes one copy of an entry out. It returns ErrUnknownTerm if the entry
// is not kept and cannot have been dropped.
func (l *Leaders) Remove(order []byte, v bson.RawValue) error {
	l.settle()
	t := Term{Order: order, Value: v}
	i, found := l.search(l.sorted, t)
	if !found || l.entries[i].count == 0 {
		if l.sideOfBoundary(t) < 0 {
			return ErrUnknownTerm
		}
		return nil
	}
	l.present--
	l.entries[i].count--
	if l.entries[i].count == 0 {
		l.vacant++
	}
	if l.vacant > len(l.entries)/4 {
		l.sweep()
	}
	return nil
}

// Values returns the first need values in order, or as many as there are. They
// stay valid, and must not be modified. It returns ErrExhausted if dropped
// entries might belong among them.
func (l *Leaders) Values() ([]bson.RawValue, error) {
	l.settle()
	if l.boundary != nil && l.present < l.need {
		return nil, ErrExhausted
	}
	wanted := l.present
	if l.need > 0 {
		wanted = min(wanted, l.need)
	}
	values := make([]bson.RawValue, 0, wanted)
	for i := 0; len(values) < wanted; i++ {
		for range min(int(l.entries[i].count), wanted-len(values)) {
			values = append(values, l.entries[i].value())
		}
	}
	return values, nil
}

// Size estimates the heap bytes held, in constant time.
func (l *Leaders) Size() int { return allocated(unsafe.Sizeof(*l)) + l.referenced() }

func (l *Leaders) referenced() int {
	size := cap(l.entries)*entrySize + l.bytes
	if l.boundary != nil {
		size += entrySize + cap(l.boundary.data)
	}
	return size
}

func (l *Leaders) compare(e entry, t Term) int {
	if l.fromEnd {
		return -e.compare(t)
	}
	return e.compare(t)
}

// sideOfBoundary is negative below the boundary, or when there is none.
func (l *Leaders) sideOfBoundary(t Term) int {
	if l.boundary == nil {
		return -1
	}
	return -l.compare(*l.boundary, t)
}

// search finds t's place among the first n entries. It is written out because
// slices.BinarySearchFunc would move a caller's key buffer to the heap.
func (l *Leaders) search(n int, t Term) (i int, found bool) {
	// Input often comes in order, so the first probe is the last entry.
	for mid := n - 1; i < n; mid = (i + n) / 2 {
		switch c := l.compare(l.entries[mid], t); {
		case c == 0:
			return mid, true
		case c < 0:
			i = mid + 1
		default:
			n = mid
		}
	}
	return i, false
}

// settle leaves the entries in order and within their bound.
func (l *Leaders) settle() {
	if l.sorted < len(l.entries) {
		l.merge(l.takeUnsorted())
	}
	if excess := l.present - Kept(l.need); excess > 0 {
		l.drop(excess)
	}
}

// takeUnsorted moves the unsorted entries out, sorted and distinct. None equals
// a sorted entry, or Add would have counted it there.
func (l *Leaders) takeUnsorted() []entry {
	unsorted := l.entries[l.sorted:]
	slices.SortFunc(unsorted, func(a, b entry) int { return l.compare(a, b.term()) })
	taken := make([]entry, 0, len(unsorted))
	for _, e := range unsorted {
		if last := len(taken) - 1; last >= 0 && taken[last].compare(e.term()) == 0 {
			taken[last].count += e.count
			l.bytes -= cap(e.data)
		} else {
			taken = append(taken, e)
		}
	}
	clear(unsorted)
	l.entries = l.entries[:l.sorted]
	return taken
}

// merge works from the back, so that each old entry moves at most once.
func (l *Leaders) merge(incoming []entry) {
	unmoved := len(l.entries)
	l.entries = append(l.entries, incoming...)
	for before, e := range slices.Backward(incoming) {
		place, _ := l.search(unmoved, e.term())
		copy(l.entries[place+before+1:], l.entries[place:unmoved])
		l.entries[place+before] = e
		unmoved = place
	}
	l.sorted = len(l.entries)
}

// drop forgets the last n entries, and moves the boundary to the first of them.
func (l *Leaders) drop(n int) {
	if l.boundary == nil {
		l.boundary = new(entry)
	}
	l.present -= n
	for n > 0 {
		last := &l.entries[l.sorted-1]
		*l.boundary = *last
		if int(last.count) > n {
			last.count -= uint32(n)
			break
		}
		if last.count == 0 {
			l.vacant--
		}
		n -= int(last.count)
		l.bytes -= cap(last.data)
		*last = entry{}
		l.sorted--
	}
	l.entries = l.entries[:l.sorted]
}

// sweep frees the vacant entries, which Remove leaves in place so that it need
// not move the others each time.
func (l *Leaders) sweep() {
	l.entries = slices.DeleteFunc(l.entries, func(e entry) bool {
		if e.count == 0 {
			l.bytes -= cap(e.data)
		}
		return e.count == 0
	})
	l.sorted, l.vacant = len(l.entries), 0
	if len(l.entries) < cap(l.entries)/4 {
		l.entries = append([]entry(nil), l.entries...)
	}
}
