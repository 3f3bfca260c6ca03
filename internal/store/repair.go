package store

import (
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/ledger"
)

// RebuildBalances sets balances to the sum of their entries.
func (p *Pipeline) RebuildBalances(accounts []ledger.Account) {
	profiles, names := newTextArray(), newTextArray()
	for _, a := range accounts {
		profiles.Text(a.Profile)
		names.Text(a.Name)
	}
	p.addCall(nil, "rebuild_balances", profiles, names)
}

// DeleteStateFields deletes the state fields that t contributes to or aggregates, so that AssignFieldIDs gives them new IDs.
func (p *Pipeline) DeleteStateFields(t *relation.Table) { p.addCall(nil, "delete_state_fields", t.ID) }
