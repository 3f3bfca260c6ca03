package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/internal/ordering"
	"github.com/pgsteel/pgsteel/internal/pgoid"
)

// Collator implements ordering.Collator. It collects requests until Pipeline.Collate
// queries the server, and caches the results. The zero value is ready to use.
type Collator struct {
	rules map[ordering.TextRule]*textRuleCache
}

type textRuleCache struct {
	// folds caches the folded texts, and ranks the result of each ranking query. Ranks of different queries cannot be compared.
	folds map[string]string
	ranks []map[string]int32
	// toFold and toRank are the pending requests.
	toFold, toRank map[string]bool
}

var errNUL = errors.New("PostgreSQL cannot compare text that holds the character NUL; remove it")

func (c *Collator) getRuleCache(rule ordering.TextRule) *textRuleCache {
	if c.rules == nil {
		c.rules = map[ordering.TextRule]*textRuleCache{}
	}
	if c.rules[rule] == nil {
		c.rules[rule] = &textRuleCache{folds: map[string]string{}, toFold: map[string]bool{}, toRank: map[string]bool{}}
	}
	return c.rules[rule]
}

// FoldText implements ordering.Collator.
func (c *Collator) FoldText(rule ordering.TextRule, text string) (string, error) {
	state := c.getRuleCache(rule)
	if folded, ok := state.folds[text]; ok {
		return folded, nil
	}
	if strings.ContainsRune(text, 0) {
		return "", errNUL
	}
	state.toFold[text] = true
	return "", ordering.ErrPending
}

// RankTexts implements ordering.Collator.
func (c *Collator) RankTexts(rule ordering.TextRule, texts []string) (map[string]int32, error) {
	state := c.getRuleCache(rule)
	for _, ranks := range slices.Backward(state.ranks) {
		if !slices.ContainsFunc(texts, func(text string) bool { return ranks[text] == 0 }) {
			return ranks, nil
		}
	}
	if slices.ContainsFunc(texts, func(text string) bool { return strings.ContainsRune(text, 0) }) {
		return nil, errNUL
	}
	for _, text := range texts {
		state.toRank[text] = true
	}
	return nil, ordering.ErrPending
}

// HasRequests reports whether any request is pending.
func (c *Collator) HasRequests() bool {
	for _, state := range c.rules {
		if len(state.toFold)+len(state.toRank) > 0 {
			return true
		}
	}
	return false
}

// buildSortText returns the SQL expression by which text is sorted. citext compares the lower case under the database's collation.
func buildSortText(text, isCitext string) string {
	return fmt.Sprintf(`CASE WHEN %s THEN pg_catalog.lower(%s COLLATE "default") ELSE %[2]s END`, isCitext, text)
}

// Collate adds the queries that resolve c's pending requests.
func (p *Pipeline) Collate(c *Collator) {
	for rule, state := range c.rules {
		p.foldTexts(rule, state)
		p.rankTexts(rule, state)
	}
}

func (p *Pipeline) foldTexts(rule ordering.TextRule, state *textRuleCache) {
	if len(state.toFold) == 0 {
		return
	}
	texts, array := slices.Collect(maps.Keys(state.toFold)), newTextArray()
	clear(state.toFold)
	for _, text := range texts {
		array.Text(text)
	}
	ruleJSON, _ := json.Marshal(rule) // It holds only strings and booleans.
	p.addStatement(statement{rowCount: 1, each: func(row [][]byte) error {
		state.folds[texts[0]] = string(row[0])
		texts = texts[1:]
		return nil
	}}, "SELECT pg_catalog.unnest(steel.fold_texts($1, $2::text::jsonb))", array, ruleJSON)
}

func (p *Pipeline) rankTexts(rule ordering.TextRule, state *textRuleCache) {
	if len(state.toRank) == 0 {
		return
	}
	texts, ranks := slices.Collect(maps.Keys(state.toRank)), make(map[string]int32, len(state.toRank))
	clear(state.toRank)
	state.ranks = append(state.ranks, ranks)
	var params arrayParams
	array := params.addArray("t", pgoid.Text, "text")
	for _, text := range texts {
		array.Text(text)
	}
	params.addIndexColumn(len(texts))
	p.addStatement(statement{rowCount: 1, each: func(row [][]byte) error {
		ranks[texts[decodeInt32(row[0])]] = int32(decodeInt64(row[1]))
		return nil
	}}, fmt.Sprintf("SELECT u.i, pg_catalog.dense_rank() OVER (ORDER BY (%s) COLLATE %s) FROM %s",
		buildSortText("u.t", fmt.Sprint(rule.Citext)), rule.Collation, &params), params.args...)
}
