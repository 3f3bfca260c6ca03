// Package slab allocates many small slices that are discarded together, from memory that is then used again.
package slab

// Slab hands out zeroed slices of larger chunks. The zero value is ready for use.
type Slab[T any] struct {
	// Each chunk's length is what has been taken from it. Those before current are full.
	chunks  [][]T
	current int
}

// Chunks start small, since most batches are, and double so many times.
const firstChunkSize, doublingCount = 16, 8

// Take returns n zero elements. Appending to them moves them out of the slab.
func (s *Slab[T]) Take(n int) []T {
	if n == 0 {
		return nil
	}
	if n > firstChunkSize<<doublingCount {
		return make([]T, n)
	}
	for ; ; s.current++ {
		if s.current == len(s.chunks) {
			s.chunks = append(s.chunks, make([]T, 0, max(n, firstChunkSize<<min(s.current, doublingCount))))
		}
		if chunk := s.chunks[s.current]; n <= cap(chunk)-len(chunk) {
			start, end := len(chunk), len(chunk)+n
			s.chunks[s.current] = chunk[:end]
			return chunk[start:end:end]
		}
	}
}

// New returns one zero element.
func (s *Slab[T]) New() *T { return &s.Take(1)[0] }

// Reserve returns an empty slice with capacity n.
func (s *Slab[T]) Reserve(n int) []T { return s.Take(n)[:0] }

// Reset invalidates all that has been taken.
func (s *Slab[T]) Reset() {
	for i, chunk := range s.chunks {
		clear(chunk)
		s.chunks[i] = chunk[:0]
	}
	s.current = 0
}
