package schedule

import "slices"

// Slots shares the right to run in full among partitions, first come first
// served. A partition asks for one slot at a time, so the queue goes round, and
// none may hold them all.
type Slots[Key comparable] struct {
	free, share int
	held        map[Key]int
	queue       []Key
}

// NewSlots returns that many free slots.
func NewSlots[Key comparable](count int) *Slots[Key] {
	return &Slots[Key]{free: count, share: max(count/2, 1), held: map[Key]int{}}
}

// Want queues a partition for one slot.
func (s *Slots[Key]) Want(partition Key) { s.queue = append(s.queue, partition) }

// Free takes slots back.
func (s *Slots[Key]) Free(partition Key, count int) {
	s.free += count
	if s.held[partition] -= count; s.held[partition] == 0 {
		delete(s.held, partition)
	}
}

func (s *Slots[Key]) next() int {
	if s.free == 0 {
		return -1
	}
	return slices.IndexFunc(s.queue, func(partition Key) bool { return s.held[partition] < s.share })
}

// CanGrant reports whether a partition that waits can have a slot now.
func (s *Slots[Key]) CanGrant() bool { return s.next() >= 0 }

// Grant gives out a slot, if CanGrant, and returns who has it.
func (s *Slots[Key]) Grant() Key {
	i := s.next()
	partition := s.queue[i]
	copy(s.queue[1:], s.queue[:i])
	s.queue = s.queue[1:]
	s.free--
	s.held[partition]++
	return partition
}
