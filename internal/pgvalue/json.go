package pgvalue

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/pgsteel/pgsteel/internal/value"
)

// jsonFormat is json and jsonb. Objects are hashes with string keys, arrays are lists, and null
// inside them is NULL. A document that is only null is value.JSONNull.
type jsonFormat struct{}

func (jsonFormat) decode(src []byte) (value.Value, error) {
	if !utf8.Valid(src) {
		return value.Null, errNotUTF8
	}
	decoder := json.NewDecoder(bytes.NewReader(src))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return value.Null, fmt.Errorf("read JSON: %w", err)
	}
	if tree == nil {
		return value.JSONNull, nil
	}
	return fromJSON(tree, 0)
}

func fromJSON(tree any, depth int) (value.Value, error) {
	if depth > value.MaxDepth {
		return value.Null, value.ErrTooDeep
	}
	switch node := tree.(type) {
	case bool:
		return value.Bool(node), nil
	case string:
		return value.String(node), nil
	case json.Number:
		return value.ParseNumberRadix(string(node), 10)
	case []any:
		return mapList(node, func(item any) (value.Value, error) { return fromJSON(item, depth+1) })
	case map[string]any:
		pairs := make([]value.Value, 0, 2*len(node))
		for key, member := range node {
			v, err := fromJSON(member, depth+1)
			if err != nil {
				return value.Null, err
			}
			pairs = append(pairs, value.String(key), v)
		}
		return value.Hash(pairs)
	}
	return value.Null, nil
}

func (jsonFormat) store(v value.Value) (value.Value, error) {
	if err := checkSize(v); err != nil || v.Kind() == value.KindJSONNull {
		return v, err
	}
	return storeJSON(v)
}

// storeJSON turns what JSON has no type for into a string, as to_jsonb does.
func storeJSON(v value.Value) (value.Value, error) {
	switch v.Kind() {
	case value.KindNull, value.KindVoid, value.KindJSONNull:
		return value.Null, nil
	case value.KindBool:
		return v, nil
	case value.KindNumber, value.KindMoney:
		return Numeric.store(v.Amount())
	case value.KindList, value.KindVector, value.KindSet:
		return mapList(v.Items(), storeJSON)
	case value.KindHash:
		return storeObject(v)
	case value.KindPair, value.KindProcedure:
		return value.Null, fmt.Errorf("JSON has no form for a %s; use a list or a hash", v.TypeName())
	}
	s, err := formatJSONString(v)
	return value.String(s), err
}

func formatJSONString(v value.Value) (string, error) {
	s, err := castToText(v)
	if v.Kind() == value.KindTimestamp || v.Kind() == value.KindTimestampTZ {
		s = strings.Replace(strings.Replace(s, " ", "T", 1), "+00", "+00:00", 1)
	}
	return s, err
}

func storeObject(hash value.Value) (value.Value, error) {
	object := value.EmptyHash()
	for key, member := range hash.Entries() {
		s, err := formatJSONString(key)
		if err != nil {
			return value.Null, fmt.Errorf("key %s: %w", key.Preview(), err)
		}
		member, err = storeJSON(member)
		if err != nil {
			return value.Null, err
		}
		before := object.Len()
		object, err = object.Insert(value.String(s), member)
		if err != nil {
			return value.Null, err
		}
		if object.Len() == before {
			return value.Null, fmt.Errorf("two keys would both be %s in JSON", value.String(s).Preview())
		}
	}
	return object, nil
}

func (jsonFormat) append(dst []byte, stored value.Value) []byte {
	buf := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(buf)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(toJSON(stored)) // Neither a buffer nor the types of toJSON can fail.
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}

func toJSON(stored value.Value) any {
	switch stored.Kind() {
	case value.KindBool:
		return stored.Truthy()
	case value.KindString:
		return stored.Text()
	case value.KindNumber:
		return json.Number(stored.String())
	case value.KindList:
		items := make([]any, 0, stored.Len())
		for item := range stored.All() {
			items = append(items, toJSON(item))
		}
		return items
	case value.KindHash:
		members := make(map[string]any, stored.Len())
		for key, member := range stored.Entries() {
			members[key.Text()] = toJSON(member)
		}
		return members
	}
	return nil
}
