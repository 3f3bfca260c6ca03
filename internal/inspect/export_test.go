package inspect

// WithMaxChildKeys returns options under which one query finds at most limit children.
func WithMaxChildKeys(limit int) Options { return Options{maxChildKeys: limit} }
