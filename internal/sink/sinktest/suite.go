// Package sinktest is the contract of package sink as a test suite, which every sink passes.
package sinktest

import (
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// Null stands for NULL in the rows that a Database reads and writes.
const Null = "<null>"

// Database is an empty database of the sink under test, and its user's view of it. The suite's
// tables come from an engine that no sink knows, are in the schema "shop", and have only Int and
// Text columns.
type Database interface {
	// Sink returns a job's sink. The journal is that job's own.
	Sink(journal task.Journal) sink.Store
	// Rows returns the table's committed rows as text, in any order, with its columns in the order given.
	Rows(t *testing.T, table change.Table) [][]string
	// MakeTable makes the table as a user would, with its key, its unique indexes and these rows.
	MakeTable(t *testing.T, table change.Table, rows ...[]string)
	// AlterTable runs a clause of ALTER TABLE, in standard SQL, as a user would.
	AlterTable(t *testing.T, table change.Name, clause string)
	// Columns returns the names of a table's columns in any order, or none if it does not exist.
	Columns(t *testing.T, table change.Name) []string
}

// Run tests a sink. Each test calls open for a database of its own.
func Run(t *testing.T, open func(t *testing.T) Database) {
	t.Helper()
	type test struct {
		name string
		run  func(*testing.T, *testJob)
	}
	tests := []test{
		{"ClaimNeedsHigherGeneration", claimNeedsHigherGeneration},
		{"ClaimNeedsRecordedSplit", claimNeedsRecordedSplit},
		{"RacingClaims", racingClaims},
		{"FrozenOwner", frozenOwner},
		{"StaleCallsSpareTheOwner", staleCallsSpareTheOwner},
		{"Evict", evict},
		{"Drop", drop},
		{"RowsAndEntryCommitTogether", rowsAndEntryCommitTogether},
		{"DefinitionsByVersion", definitionsByVersion},
		{"DefinitionsOfAPlan", definitionsOfAPlan},
		{"AbandonedTransaction", abandonedTransaction},
		{"EndedContext", endedContext},
		{"CopyBySplits", copyBySplits},
		{"SchemaCallsRepeat", schemaCallsRepeat},
		{"InspectChangesNothing", inspectChangesNothing},
		{"TableWithRowsIsRefused", tableWithRowsIsRefused},
		{"TableOfAnotherJobIsRefused", tableOfAnotherJobIsRefused},
		{"SharedOwnership", sharedOwnership},
		{"Owners", owners},
		{"UserMadeTable", userMadeTable},
		{"LaterCopyRuns", laterCopyRuns},
		{"Rollback", rollback},
		{"Alter", alter},
		{"AlterThatNeedsCopy", alterThatNeedsCopy},
		{"RenameOntoTheUsersColumn", renameOntoTheUsersColumn},
		{"Swap", swap},
		{"SwapKeepsWhatTheUserAdded", swapKeepsWhatTheUserAdded},
		{"ShadowsAreRemoved", shadowsAreRemoved},
		{"CrashesInSchemaCalls", crashesInSchemaCalls},
		{"StaleSchemaCalls", staleSchemaCalls},
		{"Replay", replay},
		{"Truncate", truncate},
		{"TextStaysText", textStaysText},
		{"RandomBatches", randomBatches},
	}
	if !open(t).Sink(NewJournal()).Needs().AlwaysReplay {
		tests = append(tests, []test{
			{"EveryListInOrder", everyListInOrder},
			{"MovesReadFirst", movesReadFirst},
			{"ReplayOverMissingRows", replayOverMissingRows},
			{"DivergenceStops", divergenceStops},
			{"KeylessMultiset", keylessMultiset},
			{"UniqueSwap", uniqueSwap},
			{"UniqueClashKeepsRows", uniqueClashKeepsRows},
			{"OtherSessionsEndWithTheFirst", otherSessionsEndWithTheFirst},
			{"ParallelCommitsAreStatesOfTheSource", parallelCommitsAreStatesOfTheSource},
			{"UnforeseenConflictGivesWay", unforeseenConflictGivesWay},
		}...)
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) { test.run(t, newJob(t, open(t))) })
	}
}
