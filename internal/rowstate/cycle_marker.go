package rowstate

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
)

// CycleMarker finds rows that lie on a cycle, without walking the tree.
//
// A cell of a recursive script carries a height, one more than that of the highest such cell that it read, and a tag
// that it copies from that cell. On a cycle heights grow without bound. As in Brent's algorithm a cell puts in its own tag
// whenever its height is a power of two, so within a few rounds some cell receives its own. Its marker then becomes
// CycleDetected, and so does that of every reader, until a change breaks the cycle.
//
// A marker is text that sorts by height. The empty one is below all others.
type CycleMarker string

// CycleDetected is the highest marker.
const CycleDetected CycleMarker = "~"

// Next returns the marker of a cell, given by its script version and row key, whose highest input had the marker m.
func (m CycleMarker) Next(version int32, key string) CycleMarker {
	if m == CycleDetected {
		return m
	}
	encoding := base32.HexEncoding.WithPadding(base32.NoPadding)
	var raw [4 + 8]byte
	if len(m) == encoding.EncodedLen(len(raw)) {
		_, _ = encoding.Decode(raw[:], []byte(m)) // A corrupt marker only restarts the count.
	}
	ownTag := sha256.Sum256(append(binary.BigEndian.AppendUint32(nil, uint32(version)), key...))
	if [8]byte(raw[4:]) == [8]byte(ownTag[:]) {
		return CycleDetected
	}
	height := binary.BigEndian.Uint32(raw[:]) + 1
	binary.BigEndian.PutUint32(raw[:], height)
	if height&(height-1) == 0 {
		copy(raw[4:], ownTag[:])
	}
	return CycleMarker(encoding.EncodeToString(raw[:]))
}
