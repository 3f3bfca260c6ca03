package rowkey

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"
)

// GetValues returns the values, separated by commas, of a key that Codec.AppendJSON formatted.
// They name a row in the ledger even after its key's columns are renamed.
func GetValues(rowKey string) string {
	var values []byte
	for rest := rowKey; len(rest) > 1; {
		name, _ := strconv.QuotedPrefix(rest[1:]) // Text of another form is merely a key that no row has.
		rest = strings.TrimPrefix(rest[1+len(name):], ":")
		value, err := strconv.QuotedPrefix(rest)
		if err != nil {
			value = rest[:max(strings.IndexAny(rest, ",}"), 0)]
		}
		values = append(append(values, ','), value...)
		rest = rest[len(value):]
	}
	return strings.TrimPrefix(string(values), ",")
}

// ParseValues returns the key for which GetValues gives values. If its columns have changed since, so
// that no row can have it, the key is not valid for the codec. It reports false if there is no such key.
func (codec Codec) ParseValues(values string) (string, bool) {
	var list []json.RawMessage
	if json.Unmarshal([]byte("["+values+"]"), &list) != nil {
		return "", false
	}
	var key []byte
	for i, raw := range list {
		tags := []byte{tagText, TagInteger, tagNumeric}
		if len(list) == len(codec) {
			tags = append([]byte{codec[i].Tag}, tags...)
		}
		key = append(key, parsePart(raw, tags)...)
	}
	return string(key), len(key) > 0 && GetValues(string(codec.AppendJSON(nil, string(key)))) == values
}

// parsePart returns the key part whose JSON form is raw, using the first of tags that round-trips.
func parsePart(raw json.RawMessage, tags []byte) []byte {
	text := string(raw)
	if utf8.Valid(raw) {
		_ = json.Unmarshal(raw, &text) // A number stays as it is.
	} else {
		text = strings.Trim(text, `"`) // Unmarshal would replace the invalid bytes.
	}
	for _, tag := range tags {
		body := text
		if tag == tagTimestamp || tag == tagTimestampTZ {
			body = strings.Replace(strings.Replace(text, "T", " ", 1), "+00:00", "+00", 1)
		}
		part, ok := Codec{{Tag: tag}}.AppendStreamed(nil, [][]byte{[]byte(body)})
		if ok && GetValues(string(Codec{}.AppendJSON(nil, string(part)))) == string(raw) {
			return part
		}
	}
	return nil
}
