package vet

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/pgsteel/pgsteel/internal/lazyregexp"
	"github.com/pgsteel/pgsteel/internal/syntax"
)

// maxSuggestedBytes bounds the names that are compared.
const maxSuggestedBytes = 128

// suggestNearest returns a "did you mean" hint for the candidate nearest to name, or fallback if none is near.
func suggestNearest(name string, candidates []string, fallback string) string {
	name = strings.ToLower(name)
	best, minDistance := "", min((len(name)+1)/3, 3)+1
	for _, c := range candidates {
		if max(len(c)-len(name), len(name)-len(c)) > minDistance || len(c) > maxSuggestedBytes || isOpposite(name, strings.ToLower(c)) {
			continue
		}
		d := levenshtein.ComputeDistance(name, strings.ToLower(c))
		if d == 2 && isAnagram(name, c) {
			d = 1 // a transposition counts as one edit
		}
		if d < minDistance || d == minDistance && c < best {
			best = c
			minDistance = d
		}
	}
	if best == "" {
		return fallback
	}
	return "did you mean " + syntax.FormatForMessage(best) + "?"
}

func isAnagram(a, b string) bool {
	return slices.Equal(slices.Sorted(slices.Values([]byte(a))), slices.Sorted(slices.Values([]byte(b))))
}

var minMaxSwapper = strings.NewReplacer("min", "max", "max", "min")

// isOpposite reports whether one name is the other with a negating prefix, as unpaid is of paid, or has max for its min.
func isOpposite(a, b string) bool {
	if len(a) < len(b) {
		a, b = b, a
	}
	prefix, isSuffix := strings.CutSuffix(a, b)
	swapped := minMaxSwapper.Replace(a)
	return isSuffix && slices.Contains([]string{"un", "in", "im", "de", "dis", "no", "non", "not"}, strings.TrimRight(prefix, "_- ")) || a != b && swapped == b
}

var (
	wordPattern = lazyregexp.New(`[\pL\d]+`)
	// accessorName matches cadr and the like, which all differ by one letter.
	accessorName = lazyregexp.New(`^c[ad]{2,}r$`)
)

// suggestFunction returns a "did you mean" hint if name is one of functions with a typo, and otherwise
// "". It is stricter than suggestNearest, since functions with similar names differ in meaning:
// decimal-sin and decimal-asin.
func suggestFunction(name string, functions []string) string {
	if len(name) > maxSuggestedBytes {
		return ""
	}
	name = normalizeName(name)
	var exact, near []string
	for _, function := range functions {
		switch normalized := normalizeName(function); {
		case name == normalized || name+"?" == normalized:
			exact = append(exact, function)
		case max(len(name)-len(normalized), len(normalized)-len(name)) <= 2 && isMistyped(name, normalized):
			near = append(near, function)
		}
	}
	if exact != nil {
		near = exact[:1]
	}
	if near == nil {
		return ""
	}
	hint := "did you mean " + strings.Join(near, " or ") + "?"
	for _, function := range near {
		if caveats[function] != "" {
			hint += " Note: " + caveats[function]
		}
	}
	return hint
}

// isMistyped reports whether name is function with a typo in one word, or with other hyphens.
func isMistyped(name, function string) bool {
	if accessorName().MatchString(function) {
		return false
	}
	if strings.ReplaceAll(name, "-", "") == strings.ReplaceAll(function, "-", "") {
		return wordPattern().MatchString(name)
	}
	if wordPattern().ReplaceAllString(name, "a") != wordPattern().ReplaceAllString(function, "a") {
		return false
	}
	words, expectedWords := wordPattern().FindAllString(name, -1), wordPattern().FindAllString(function, -1)
	errorCount := 0
	for i, expected := range expectedWords {
		// Changing a letter of a short word makes another word.
		maxDistance := min((len(expected)-2)/3, 2)
		switch word := words[i]; {
		case word == expected:
		case isDoubledOrTransposed(word, expected) || levenshtein.ComputeDistance(word, expected) <= maxDistance:
			errorCount++
		default:
			return false
		}
	}
	return errorCount == 1
}

// isDoubledOrTransposed reports whether word is expected with one letter doubled, or with two adjacent letters swapped.
func isDoubledOrTransposed(word, expected string) bool {
	for i := range len(expected) {
		if word == expected[:i+1]+expected[i:] || i > 0 && word == expected[:i-1]+expected[i:i+1]+expected[i-1:i]+expected[i+1:] {
			return true
		}
	}
	return false
}
