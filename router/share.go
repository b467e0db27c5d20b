package router

// share is the partitions that a router routes to. The zero value has them all.
type share struct {
	keeps func(PartitionKey) bool
}

func (s share) has(partition PartitionKey) bool { return s.keeps == nil || s.keeps(partition) }
