package inspect

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/evaluator"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/ledger"
)

// Script is a script that is ready to run in a Reader's snapshot.
type Script struct {
	*script.Bound
	reader               *Reader
	plan                 *readPlan
	expr, frozen, tenant *compiledExpr
	// column is the index of the script's column in the plan's Reads, if it has one.
	column int
}

// Result is the outcome of a script for one row.
type Result struct {
	// Key is the row's primary key in the encoding of package rowkey.
	Key string
	// Value is the result, rounded as the column stores it if there is one. Postings are in
	// the order of the calls, not netted, and may be at ledger.NoTimestamp. Both are empty after an error.
	Value    value.Value
	Postings []ledger.Posting
	// Err is the row's error. It may wrap an *evaluator.Error or a *plugin.Failure.
	Err error
	// Stored is the column's value. DecodeErr is set if that cannot be decoded, as with NaN.
	Stored    value.Value
	DecodeErr error
	// Frozen is true if frozen_when is currently true for the row. The script is evaluated regardless.
	Frozen bool
	// HasFrozenWhenError is true if Err is that of frozen_when. The script is then not evaluated.
	HasFrozenWhenError bool
	// HasRecordedError is true if steel.errors has the row. The cause may be one that only a write detects, such as a
	// constraint or a profile that belongs to another role.
	HasRecordedError bool
	// InputVersion changes whenever a parent or a child that the script reads is written.
	InputVersion uint64
	// ReadsUnprocessedRow is true if Options.ReadErrors gives IsUnprocessed for one of them.
	ReadsUnprocessedRow bool

	row      *record
	balances []ledger.Posting
}

// RowKey returns the row's key as JSON: {"id":7}.
func (res *Result) RowKey() []byte { return res.row.keyJSON() }

// Prepare compiles a script that has no problems, and is no reversal.
func (r *Reader) Prepare(b *script.Bound) *Script { return r.PrepareGroup(b)[0] }

// ScriptGroup is scripts of one table that share their reads.
type ScriptGroup []*Script

// PrepareGroup is Prepare for one or more scripts of the same table.
func (r *Reader) PrepareGroup(scripts ...*script.Bound) (group ScriptGroup) {
	v := newReadPlan(scripts[0].Table, scripts[0].Table.Key)
	for _, b := range scripts {
		s := &Script{Bound: b, reader: r, plan: v, expr: r.compileExpr(v, b.Expr), frozen: r.compileExpr(v, b.Frozen), tenant: r.compileExpr(v, b.Tenant)}
		if b.Column != nil {
			s.column = v.Read(b.Column)
		}
		if !slices.Contains(v.errorSources, b) {
			v.errorSources = append(v.errorSources, b)
		}
		group = append(group, s)
	}
	return group
}

// ComputePage computes the next rows in key order: at most limit, after a Result's Key or from the start for "".
// It returns none at the end of the table. After an error the Reader can only be closed.
func (s *Script) ComputePage(ctx context.Context, after string, limit int) ([]Result, error) {
	keys, err := s.reader.readKeys(ctx, &s.plan.Table, store.KeysAfterQuery(&s.plan.Table, after), limit)
	if err != nil {
		return nil, err
	}
	return s.ComputeRows(ctx, keys)
}

// ComputeRows computes the rows with these keys, which must be distinct, and omits those that do not exist.
func (s *Script) ComputeRows(ctx context.Context, keys []string) (results []Result, err error) {
	err = ScriptGroup{s}.ComputeRows(ctx, keys, func(_ int, computed []Result) { results = computed })
	return results, err
}

// ComputeRows is Script.ComputeRows for each script in turn. The results are valid until the next call of each.
func (g ScriptGroup) ComputeRows(ctx context.Context, keys []string, each func(scriptIndex int, results []Result)) error {
	records, err := g[0].reader.loadInOrder(ctx, g[0].plan, keys)
	if err != nil {
		return err
	}
	results := make([]Result, len(records))
	for index, s := range g {
		if err := s.reader.evaluateUntilResolved(ctx, len(records), func(i int) error {
			results[i] = s.computeRow(records[i])
			return results[i].Err
		}); err != nil {
			return err
		}
		each(index, results)
	}
	return nil
}

func (s *Script) computeRow(row *record) Result {
	var related rowSummary
	related.addInputs(row, s.expr, s.frozen, s.tenant)
	res := Result{Key: row.key(), HasRecordedError: slices.Contains(row.failedScripts, s.Bound), row: row,
		InputVersion: related.version, ReadsUnprocessedRow: related.hasUnprocessedRow}
	if s.Column != nil {
		res.Stored, res.DecodeErr = row.Value(s.column)
	}
	ec := evalContext{Reader: s.reader, script: s, row: row}
	if s.frozen != nil {
		test, err := ec.evaluateExpr(s.frozen)
		if err != nil {
			res.Err = &nestedError{"frozen_when", err}
			res.HasFrozenWhenError = true
			return res
		}
		res.Frozen = test.Truthy()
	}
	v, err := ec.evaluateExpr(s.expr)
	if err == nil && s.Column != nil {
		v, err = s.convertForColumn(v)
	}
	res.Err, res.balances = err, ec.balancesRead
	if err == nil {
		res.Value, res.Postings = v, ec.postings
	}
	return res
}

// convertForColumn applies the plugins' transform to v and converts the result to the column's type.
func (s *Script) convertForColumn(v value.Value) (_ value.Value, err error) {
	if s.reader.opts.Plugins.TransformsValue(s.PluginTable(), s.Name) {
		v, err = s.reader.callBatcher.TransformValue(s.PluginTable(), s.Name, v)
		if err != nil {
			return v, err
		}
	}
	return s.plan.Reads[s.column].Store(v)
}

// nestedError is an error in frozen_when or in a child row. Its text leaves out the position.
type nestedError struct {
	location string
	cause    error
}

func (e *nestedError) Error() string { return e.location + ": " + NewFailure(e.cause).Message }
func (e *nestedError) Unwrap() error { return e.cause }

// Failure describes why a row cannot be computed. Line and Col are 0 unless the error has a position in the
// script.
type Failure struct {
	Message string `json:"message"`
	Line    int    `json:"line,omitempty"`
	Col     int    `json:"col,omitempty"`
}

// NewFailure extracts the message and position of Result.Err. It returns nil for nil.
func NewFailure(err error) *Failure {
	switch e := err.(type) { //nolint:errorlint // Only the outermost error's position is in the script.
	case nil:
		return nil
	case *evaluator.Error:
		return &Failure{e.Message, e.Line, e.Col}
	}
	return &Failure{Message: err.Error()}
}

func (f *Failure) String() string {
	if f.Line == 0 {
		return f.Message
	}
	return fmt.Sprintf("line %d, column %d: %s", f.Line, f.Col, f.Message)
}

// evalContext gives a running script access to its row. It implements builtin.Row.
type evalContext struct {
	*Reader
	// script is nil inside an aggregate, which cannot use the ledger.
	script      *Script
	row         *record
	currentExpr *compiledExpr
	profile     string
	// balancesRead holds each balance that the script has read.
	postings, balancesRead []ledger.Posting
}

func (ec *evalContext) evaluateExpr(f *compiledExpr) (value.Value, error) {
	outer := ec.currentExpr
	ec.currentExpr = f
	v, err := ec.lease.Run(f.program, ec)
	ec.currentExpr = outer
	return v, err
}

func (ec *evalContext) Input(slot int) (value.Value, error) {
	return ec.row.getInput(&ec.currentExpr.inputRefs[slot])
}

func (ec *evalContext) Today(zone *time.Location) value.Value {
	now := ec.Now
	if ec.opts.Clock != nil {
		now = ec.opts.Clock(now)
	}
	return value.DateOf(now.In(zone))
}

func (ec *evalContext) Call(function string, args []value.Value) (value.Value, error) {
	return ec.callBatcher.Call(function, args)
}

// resolveAccount resolves an account in a profile, where "" is the script's own.
func (ec *evalContext) resolveAccount(profile, name string, accountCount int) (_ ledger.Account, err error) {
	if err := ledger.CheckAccountLimit(accountCount); err != nil {
		return ledger.Account{}, err
	}
	if profile != "" {
		return ledger.Account{Profile: profile, Name: name}, nil
	}
	if ec.profile == "" {
		ec.profile, err = ec.resolveOwnProfile()
	}
	return ledger.Account{Profile: ec.profile, Name: name}, err
}

func (ec *evalContext) resolveOwnProfile() (string, error) {
	if ec.script.tenant == nil {
		return ec.script.Profile, nil
	}
	v, err := ec.evaluateExpr(ec.script.tenant)
	if err != nil {
		return "", err
	}
	return ledger.ProfileName(v)
}

func (ec *evalContext) Balance(profile, name string) (value.Value, error) {
	account, err := ec.resolveAccount(profile, name, len(ec.balancesRead))
	if err != nil {
		return value.Null, err
	}
	spellings, err := ec.accounts.ListEqualAccounts(account, ec.script.BalanceRules[profile])
	if err != nil {
		return value.Null, err
	}
	quantity := value.Int(0)
	for _, spelling := range spellings {
		if part, known := ec.balances[spelling]; known {
			quantity = value.Add(quantity, part)
		} else {
			ec.balancesToLoad[spelling] = true
			err = errPending
		}
	}
	if err != nil {
		return value.Null, err
	}
	if !slices.ContainsFunc(ec.balancesRead, func(p ledger.Posting) bool { return p.Account == account }) {
		ec.balancesRead = append(ec.balancesRead, ledger.Posting{Account: account, At: ledger.NoTimestamp, Amount: quantity})
	}
	return quantity, nil
}

func (ec *evalContext) Post(name, rule string, amount, at value.Value) error {
	account, err := ec.resolveAccount("", name, len(ec.postings))
	if err == nil {
		account, err = ec.accounts.GetPostingAccount(account, rule)
	}
	if err != nil {
		return err
	}
	p, err := ledger.NewPosting(account, amount, at)
	ec.postings = append(ec.postings, p)
	return err
}
