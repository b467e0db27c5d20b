// Package spool keeps a sequence of documents that may be too long for memory.
package spool

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// memoryLimit is how much a spool holds before it moves to a temporary file.
const memoryLimit = 1 << 20

// buffers spares thousands of small builds from growing one each.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Spool is written once and can be read many times. The zero value is empty.
type Spool struct {
	tail    []byte
	file    *os.File
	written int64
	count   int
	// follower may be nil.
	follower *Follower
}

// Len is the number of documents added.
func (s *Spool) Len() int { return s.count }

// Add appends a copy of doc.
func (s *Spool) Add(doc bson.Raw) error {
	if s.tail == nil {
		s.tail = *buffers.Get().(*[]byte) //nolint:forcetypeassert // The pool holds nothing else.
	}
	s.tail = append(s.tail, doc...)
	s.count++
	if len(s.tail) < memoryLimit {
		return nil
	}
	if s.file == nil {
		file, err := os.CreateTemp("", "actorview-spool-")
		if err != nil {
			return fmt.Errorf("spool: %w", err)
		}
		// Where an open file can lose its name, even a crash leaves nothing behind.
		_ = os.Remove(file.Name())
		s.file = file
	}
	n, err := s.file.Write(s.tail)
	if err != nil {
		return fmt.Errorf("spool: %w", err)
	}
	if s.written, s.tail = s.written+int64(n), s.tail[:0]; s.follower != nil {
		s.follower.publish()
	}
	return nil
}

// Each visits the documents in order. A document is valid only during its visit.
func (s *Spool) Each(visit func(bson.Raw) error) error { return s.eachFrom(0, visit) }

func (s *Spool) eachFrom(offset int64, visit func(bson.Raw) error) error {
	if err := s.eachWritten(offset, s.written, visit); err != nil {
		return err
	}
	for rest := s.tail; len(rest) > 0; {
		size := binary.LittleEndian.Uint32(rest)
		if err := visit(rest[:size:size]); err != nil {
			return err
		}
		rest = rest[size:]
	}
	return nil
}

func (s *Spool) eachWritten(from, to int64, visit func(bson.Raw) error) error {
	if from == to {
		return nil
	}
	reader := bufio.NewReaderSize(io.NewSectionReader(s.file, from, to-from), 256<<10)
	var doc []byte
	for {
		header, err := reader.Peek(4)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("spool: %w", err)
		}
		size := int(binary.LittleEndian.Uint32(header))
		doc = slices.Grow(doc[:0], size)[:size]
		if _, err := io.ReadFull(reader, doc); err != nil {
			return fmt.Errorf("spool: %w", err)
		}
		if err := visit(doc); err != nil {
			return err
		}
	}
}

// Close empties the spool and removes its file.
func (s *Spool) Close() {
	if s.file != nil {
		_ = s.file.Close() // Nothing will be read again.
		_ = os.Remove(s.file.Name())
	}
	if s.tail != nil {
		buffers.Put(new(s.tail[:0]))
	}
	*s = Spool{}
}
