package vet

import (
	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/typecheck"
)

// Env is what a script is checked against.
type Env struct {
	Names *Names
	// Table is the script's own table. If it is nil any column is accepted, as
	// an Input with only its name and position.
	Table *catalog.Table
	// Transform, if set, rewrites the JSON form of the expanded script. It runs
	// before the allow-list, and nothing that it returns is trusted.
	Transform func(ast []byte) ([]byte, error)
	// Types has the type signatures of the functions. A function without one accepts and returns any type,
	// and may have an effect.
	Types typecheck.Functions
	// Target, if not nil, is what receives the script's value.
	Target typecheck.Target
	// NeedsEffect rejects a script that can neither post nor raise an error, for one whose value is not used.
	NeedsEffect bool
	// AllowsTypeErrors infers types but reports no type errors, so that they occur at run time.
	AllowsTypeErrors bool
	// IgnoresNotNull types every input as nullable, so that a test for NULL is not rejected as constant.
	IgnoresNotNull bool
}

// Check vets a script and binds it to its inputs. It returns either the expression or the problems, in
// source order. It is safe for concurrent use.
func Check(source string, env Env) (*Expr, Problems) {
	var r report
	expr := bindScript(source, env, &r, nil)
	// Each of these stages depends on the earlier ones, and would report duplicates of their problems.
	if len(r.problems) == 0 {
		checkEffects(expr, env, &r)
	}
	if len(r.problems) == 0 {
		checkTypes(expr, env.Target, env, &r)
	}
	if len(r.problems) > 0 {
		return nil, r.sortProblems()
	}
	return expr, nil
}

// bindScript runs the stages up to binding. The result is valid only if r has no problems. renamer may be nil.
func bindScript(source string, env Env, r *report, renamer *renamer) *Expr {
	text, err := syntax.ValidateSource(source)
	if err != nil {
		r.addError(StageRead, err)
		return nil
	}
	checkDenyList(text, r)
	code := expandSource(text, env.Names, r)
	if code != nil && env.Transform != nil && len(r.problems) == 0 {
		code = applyTransform(code, env.Transform, r)
	}
	if code == nil {
		return nil
	}
	checkAllowList(code, env, r)
	b := newBinder(source, env, r)
	b.renamer = renamer
	return b.bindExpression(code)
}

// expandSource returns the core form of text, or nil if the text cannot be read.
func expandSource(text string, names *Names, r *report) syntax.Node {
	data, err := syntax.Read(text)
	if err != nil {
		r.addError(StageRead, err)
		return nil
	}
	r.outline = syntax.NewOutline(text, data, names.isFunction)
	code, malformed := syntax.Expand(data)
	for _, err := range malformed {
		r.addInfix(StageAllowList, err.Pos, err.Message, err.Hint)
	}
	return code
}

func applyTransform(code syntax.Node, hook func([]byte) ([]byte, error), r *report) syntax.Node {
	ast, err := hook(syntax.Encode(code))
	if err == nil {
		code, err = syntax.Decode(ast)
	}
	if err != nil {
		r.add(StageAllowList, syntax.Start(), "a plugin's transformAst failed: "+err.Error(), "fix the plugin, or remove it from the configuration")
		return nil
	}
	return code
}
