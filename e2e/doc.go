// Package e2e tests the product through its public interfaces: SQL goes in, the service
// runs against a real PostgreSQL, and the results are compared with plain SQL.
//
// The model test draws a schema, scripts and concurrent writes from a seed.
// PGSTEEL_SEED picks the first seed, PGSTEEL_SEEDS how many run, and
// PGSTEEL_ROUNDS the length of each. "make soak" adds PGSTEEL_FAULTS faults
// (1,000 by default) and runs the load tests at full size.
package e2e
