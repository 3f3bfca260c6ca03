package rowkey

import (
	"iter"
	"slices"
	"strings"
)

// Part is one decoded part of a key. An integer has the tag TagInteger and no body.
type Part struct {
	Tag     byte
	Integer int64
	Body    string
}

// DecodePart splits off a key's first part. The tag is 0 if the key is malformed.
func DecodePart(key string) (p Part, rest string) {
	if key == "" {
		return p, ""
	}
	tag, rest := key[0], key[1:]
	switch {
	case tag >= tagText:
		if body, after, ok := strings.Cut(rest, "\x00"); ok {
			return Part{Tag: tag, Body: body}, after
		}
	case tag == TagUUID && len(rest) >= 16:
		return Part{Tag: tag, Body: rest[:16]}, rest[16:]
	case tag < TagUUID:
		size, n := int(tag)-TagInteger, int64(0)
		if size < 0 {
			size, n = tagNegative-int(tag), -1
		}
		if size <= min(8, len(rest)) {
			for i := range size {
				n = n<<8 | int64(rest[i])
			}
			return Part{Tag: TagInteger, Integer: n}, rest[size:]
		}
	}
	return p, ""
}

// IsValidKey reports whether a key can name a row now. One that was stored before the key's columns changed may not.
func (codec Codec) IsValidKey(key string) bool {
	for _, p := range codec {
		var got Part
		got, key = DecodePart(key)
		if got.Tag != p.Tag || p.Tag == TagEnum && !slices.Contains(p.Column.Type.Labels, got.Body) {
			return false
		}
	}
	return key == ""
}

// CompareParts reports whether two keys agree in the columns named, and whether they agree in all others.
func (codec Codec) CompareParts(names []string, a, b string) (sameNamed, sameOthers bool) {
	sameNamed, sameOthers = true, true
	for _, column := range codec {
		var left, right Part
		left, a = DecodePart(a)
		right, b = DecodePart(b)
		if slices.Contains(names, column.Column.Name) {
			sameNamed = sameNamed && left == right
		} else {
			sameOthers = sameOthers && left == right
		}
	}
	return sameNamed, sameOthers
}

// ListConsecutiveRanges yields the first and last key of each range of sorted keys that differ by
// step. Only keys of a single integer form ranges of more than one key.
func ListConsecutiveRanges(keys []string, step int64) iter.Seq2[string, string] {
	return func(yield func(first, last string) bool) {
		for len(keys) > 0 {
			n := 1
			if first, rest := DecodePart(keys[0]); first.Tag == TagInteger && rest == "" {
				for ; n < len(keys); n++ {
					if next, rest := DecodePart(keys[n]); next.Tag != TagInteger || rest != "" || next.Integer != first.Integer+step*int64(n) {
						break
					}
				}
			}
			if !yield(keys[0], keys[n-1]) {
				return
			}
			keys = keys[n:]
		}
	}
}
