package plugin

import (
	"fmt"
	"math"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// optionChecker ensures that options reach a plugin as written. It rejects the scalars that YAML or JavaScript
// would change, and converts keys and dates to strings. The map holds the visited nodes, since aliases can share
// them.
type optionChecker map[*yaml.Node]bool

func resolveAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (visited optionChecker) checkNode(node *yaml.Node) error {
	node = resolveAlias(node)
	if visited[node] {
		return nil
	}
	visited[node] = true
	switch node.ShortTag() {
	case "!!map", "!!seq":
		return visited.checkChildren(node)
	case "!!str", "!!bool":
	case "!!timestamp", "!!merge":
		node.Tag = "!!str"
	case "!!null":
		if node.Value == "" {
			return fmt.Errorf("line %d: an option has no value; write null, or quote a value that has a comma or starts with # or &", node.Line)
		}
	case "!!int", "!!float":
		if !isPlainNumber(node.Value) {
			return fmt.Errorf("line %d: the option value %s would not reach the plugin as written; quote it, as in %[2]q, to pass a string, "+
				"or write a number of at most 15 digits with no exponent, separator, plus sign, or leading or trailing zero", node.Line, node.Value)
		}
	default:
		return fmt.Errorf("line %d: options cannot have the YAML tag %s; quote a value that starts with an exclamation mark", node.Line, node.ShortTag())
	}
	return nil
}

func (visited optionChecker) checkChildren(node *yaml.Node) error {
	for i, child := range node.Content {
		key := resolveAlias(child)
		switch isKey := node.Kind == yaml.MappingNode && i%2 == 0; {
		case !isKey:
			if err := visited.checkNode(child); err != nil {
				return err
			}
		case key.Kind != yaml.ScalarNode:
			return fmt.Errorf("line %d: an option's key is a list or a mapping; quote it to make it a string", child.Line)
		case key.ShortTag() != "!!merge":
			// A new node, because an alias may use the old one as a value.
			node.Content[i] = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key.Value, Line: child.Line}
		}
	}
	return nil
}

// isPlainNumber reports whether text is how the nearest float64 prints in decimal, within the
// range where JavaScript holds every integer.
func isPlainNumber(text string) bool {
	number, err := strconv.ParseFloat(text, 64)
	return err == nil && math.Abs(number) < 1<<53 && text != "-0" && strconv.FormatFloat(number, 'f', -1, 64) == text
}
