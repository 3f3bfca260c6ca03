package rowkey

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// AppendJSON appends a key as a JSON object: {"id":7}.
func (codec Codec) AppendJSON(dst []byte, key string) []byte {
	dst = append(dst, '{')
	for i := 0; key != ""; i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		if i < len(codec) {
			dst = appendJSONString(dst, codec[i].Column.Name)
		} else {
			dst = appendJSONString(dst, "key"+strconv.Itoa(i+1))
		}
		dst = append(dst, ':')
		var p Part
		p, key = DecodePart(key)
		switch {
		case p.Tag == TagInteger:
			dst = strconv.AppendInt(dst, p.Integer, 10)
		case p.Tag == TagUUID:
			h := hex.EncodeToString([]byte(p.Body))
			dst = appendJSONString(dst, h[:8]+"-"+h[8:12]+"-"+h[12:16]+"-"+h[16:20]+"-"+h[20:])
		case p.Tag == tagNumeric && json.Valid([]byte(p.Body)):
			dst = append(dst, p.Body...)
		case p.Tag == tagTimestamp || p.Tag == tagTimestampTZ:
			// As to_jsonb formats them, so that a key can be compared with one built in SQL.
			dst = appendJSONString(dst, strings.Replace(strings.Replace(p.Body, " ", "T", 1), "+00", "+00:00", 1))
		default:
			dst = appendJSONString(dst, p.Body)
		}
	}
	return append(dst, '}')
}

func appendJSONString(dst []byte, s string) []byte {
	if !utf8.ValidString(s) {
		return appendJSONBytes(dst, s)
	}
	if strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		quoted, _ := json.Marshal(s) // A string always has a JSON form.
		return append(dst, quoted...)
	}
	return append(append(append(dst, '"'), s...), '"')
}

// appendJSONBytes quotes text that is not UTF-8, which only a SQL_ASCII database holds. Its jsonb takes such bytes as they are.
func appendJSONBytes(dst []byte, s string) []byte {
	dst = append(dst, '"')
	for _, c := range []byte(s) {
		if c < ' ' || c == '"' || c == '\\' {
			dst = fmt.Appendf(dst, `\u%04x`, c)
		} else {
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}
