package simulation

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/rollup"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/ledger"
)

// walkStates decodes every row state, in no particular order. A state is valid until the next call.
func (s *simulation) walkStates(visit func(t *plan.Table, key string, state *rowstate.State)) {
	s.arena.Reset()
	var state rowstate.State
	for _, t := range s.plan.Tables {
		for key, data := range s.store.tables[t.Index].states {
			state = s.arena.NewState(t)
			if err := rowstate.Decode(data, t, &state); err != nil {
				panic(fmt.Sprintf("%s: %v", t.DescribeRow(key), err))
			}
			visit(t, key, &state)
		}
	}
}

func getAccountNumber(account ledger.Account) datum {
	number, _ := strconv.Atoi(account.Name) // Every script posts to a number.
	return datum(number)
}

func (b *balances) addPostings(postings []ledger.Posting) {
	for _, p := range postings {
		b[getAccountNumber(p.Account)] += toDatum(p.Amount)
	}
}

func (s *simulation) getBalances() (totals balances) {
	for account, balance := range s.store.balances {
		totals[getAccountNumber(account)] = balance
	}
	return totals
}

type bucketID struct {
	aggregate         *plan.Aggregate
	parent, typeClass string
}

type bucketTotal struct {
	count, sum datum
}

// bucketDifferences has each stored bucket less the contributions to it.
type bucketDifferences map[bucketID]bucketTotal

func (d bucketDifferences) add(id bucketID, count, sum datum) {
	total := d[id]
	total.count += count
	if id.aggregate.Op == rollup.Sum {
		total.sum += sum
	}
	if total == (bucketTotal{}) {
		delete(d, id)
	} else {
		d[id] = total
	}
}

// addState adds a row's aggregates and subtracts its contributions. It returns the number of items that the state implies.
func (d bucketDifferences) addState(t *plan.Table, key string, state *rowstate.State) (itemCount int) {
	for i, a := range t.Aggregates {
		for _, bucket := range state.Aggregates[i] {
			d.add(bucketID{a, key, bucket.TypeClass}, datum(bucket.Count), coalesce(toDatum(bucket.Sum), 0))
			if a.StoresItems(bucket.TypeClass) {
				itemCount += int(bucket.Count)
			}
		}
	}
	for i, parent := range state.Parents {
		for j, c := range parent.Contributions {
			if c.Status == rowstate.Known {
				d.add(bucketID{t.Links[i].Aggregates[j], parent.Key, c.TypeClass}, -1, -coalesce(toDatum(c.Value), 0))
			}
		}
	}
	return itemCount + len(state.Subscriptions)
}

// checkStoredState checks that each aggregate is the sum of its contributions, and the ledger the sum of the postings.
func (s *simulation) checkStoredState() error {
	differences, itemCounts := bucketDifferences{}, make([]int, len(s.plan.Tables))
	var posted balances
	s.walkStates(func(t *plan.Table, key string, state *rowstate.State) {
		itemCounts[t.Index] += differences.addState(t, key, state)
		for i := range state.Sources {
			posted.addPostings(state.Sources[i].Postings)
			posted.addPostings(state.Sources[i].ArchivedPostings)
		}
	})
	var problems []string
	for id, difference := range differences {
		problems = append(problems, fmt.Sprintf("the %s of %s differs from its contributions by %+v", id.aggregate.Op, id.aggregate.Link.Parent.DescribeRow(id.parent), difference))
	}
	for _, t := range s.plan.Tables {
		if stored := len(s.store.tables[t.Index].items); stored != itemCounts[t.Index] {
			problems = append(problems, fmt.Sprintf("table %s has %d items, and its row states imply %d", describeTable(t), stored, itemCounts[t.Index]))
		}
	}
	if actual := s.getBalances(); actual != posted {
		problems = append(problems, fmt.Sprintf("the ledger has the balances %v, and the postings sum to %v", actual, posted))
	}
	if len(problems) > 0 {
		return fmt.Errorf("stored state: %s", slices.Min(problems))
	}
	return nil
}

// checkConfirmableLSN checks that a crash after confirming lsn would lose no work.
func (s *simulation) checkConfirmableLSN(lsn uint64) error {
	for _, c := range s.oracle.listUnapplied() {
		if c.lsn <= lsn && !s.oracle.isApplied(c) {
			return fmt.Errorf("the confirmable LSN %d passes the commit at %d, which is not applied", lsn, c.lsn)
		}
	}
	for _, commitLSN := range s.service.volatileReloads {
		if commitLSN <= lsn {
			return fmt.Errorf("the confirmable LSN %d passes a Reload chunk that is only in memory", lsn)
		}
	}
	return nil
}
