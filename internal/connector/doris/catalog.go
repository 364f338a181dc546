package doris

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
)

const (
	grantRemedy        = "check the URL's user and password, and GRANT SELECT_PRIV, LOAD_PRIV, ALTER_PRIV, CREATE_PRIV, DROP_PRIV on the database"
	computeGroupRemedy = "give the user a compute group with GRANT USAGE_PRIV ON COMPUTE GROUP"
	vaultRemedy        = "give the user the storage vault with GRANT USAGE_PRIV ON STORAGE VAULT"
)

// catalog is a SQL connection to a front end.
type catalog struct {
	conn     *mysqlconn.Conn
	database string
	answered func()

	// Set by survey.
	cloud     bool
	foldsCase bool
	tables    map[string]string // as Doris spells them, by canonical name
}

// classify takes the outcome of a statement.
func (db *catalog) classify(statement string, err error) error {
	if err == nil {
		db.answered()
	}
	return classifyAnswer(err, db.database, statement)
}

func (db *catalog) exec(ctx context.Context, statement string) error {
	return db.classify(statement, db.conn.Run(ctx, statement))
}

func (db *catalog) query(ctx context.Context, query string) ([][]string, error) {
	rows, err := db.conn.Query(ctx, query)
	return rows, db.classify(query, err)
}

func literal(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + "'"
}

// survey finds out what kind of cluster this is, and which tables the database has.
func (db *catalog) survey(ctx context.Context) error {
	const query = "SELECT @@version_comment, @@lower_case_table_names"
	settings, err := db.conn.QueryRow(ctx, query)
	if err != nil {
		return db.classify(query, err)
	}
	db.cloud, db.foldsCase = strings.Contains(settings[0], "Cloud Mode"), settings[1] != "0"
	tables, err := db.query(ctx, "SHOW TABLES")
	db.tables = map[string]string{}
	for _, table := range tables {
		db.tables[db.canonical(table[0])] = table[0]
	}
	return err
}

// canonical is equal for two names exactly when Doris takes them for the same table.
func (db *catalog) canonical(name string) string {
	if db.foldsCase {
		return strings.ToLower(name)
	}
	return name
}

func (db *catalog) has(table string) bool { return db.tables[db.canonical(table)] != "" }

// column is a column of a table in Doris.
type column struct {
	name, spelledType      string
	key, notNull, defaults bool
	fallback               string // its DEFAULT
}

func (db *catalog) columns(ctx context.Context, table string) (columns []column, err error) {
	query := "DESC " + mysqlconn.Ident(table)
	err = db.conn.Stream(ctx, query, func(values []change.Value) error {
		columns = append(columns, column{
			name: string(values[0].Data), spelledType: string(values[1].Data),
			notNull:  strings.EqualFold(string(values[2].Data), "no"),
			key:      strings.EqualFold(string(values[3].Data), "true"),
			defaults: values[4].State == change.Present || strings.Contains(string(values[5].Data), "AUTO_INCREMENT"),
			fallback: string(values[4].Data),
		})
		return nil
	})
	return columns, db.classify(query, err)
}

func (db *catalog) definition(ctx context.Context, table string) (string, error) {
	query := "SHOW CREATE TABLE " + mysqlconn.Ident(table)
	row, err := db.conn.QueryRow(ctx, query)
	if err != nil {
		return "", db.classify(query, err)
	}
	return row[1], nil
}

const (
	mergeOnWrite      = "enable_unique_key_merge_on_write"
	sequencePrefix    = "function_column.sequence_"
	replicationPrefix = "replication_"
	defaultReplicas   = 3
)

// createTable makes a table whose key columns come first, and whose other columns are nullable so
// that a delete need carry only the key. On a cluster too small for Doris's default number of
// replicas, it adds a smaller one to properties.
func (db *catalog) createTable(ctx context.Context, table *change.Table, properties map[string]string) error {
	err := db.define(ctx, table.Name.Name, createStatement(table, properties))
	if err == nil || !strings.Contains(err.Error(), "replication num should be less") {
		return err
	}
	// This counts the back ends that are down too, so that an outage does not decide for good.
	backends, listErr := db.query(ctx, "SHOW BACKENDS")
	if len(replication(properties)) > 0 || listErr != nil || len(backends) == 0 || len(backends) >= defaultReplicas {
		return fault.Stopf("start more back ends, or set replication_num under table_properties in the job file", "%w", err)
	}
	properties["replication_num"] = strconv.Itoa(len(backends))
	return db.define(ctx, table.Name.Name, createStatement(table, properties))
}

func replication(properties map[string]string) map[string]string {
	kept := map[string]string{}
	maps.Copy(kept, properties)
	maps.DeleteFunc(kept, func(key, _ string) bool { return !strings.HasPrefix(key, replicationPrefix) })
	return kept
}

// define runs a statement that makes a table. A refusal needs a person, unless the cluster is unwell.
func (db *catalog) define(ctx context.Context, table, statement string) error {
	err := db.exec(ctx, statement)
	switch {
	case err == nil:
		return nil
	case !refusal(err):
		return fmt.Errorf("create %s in Doris: %w", table, err)
	}
	return fault.Stopf(fault.Remedyf("correct table_properties, or the setting of Doris that the message names, or exclude the table; then %s", fault.Resume),
		"create %s in Doris: %w", table, err)
}

func createStatement(table *change.Table, properties map[string]string) string {
	var columns, settings []string
	for _, i := range storedOrder(table) {
		columns = append(columns, columnDefinition(table, i))
	}
	all := map[string]string{mergeOnWrite: "true", "light_schema_change": "true"}
	if table.EstimatedBytes > 0 {
		all[sizeEstimate] = volume(table.EstimatedBytes)
	}
	maps.Copy(all, properties)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		settings = append(settings, literal(name)+" = "+literal(all[name]))
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) UNIQUE KEY(%s) DISTRIBUTED BY HASH(%[3]s) BUCKETS AUTO PROPERTIES (%s)",
		mysqlconn.Ident(table.Name.Name), strings.Join(columns, ", "), mysqlconn.ColumnList(table, table.Key), strings.Join(settings, ", "))
}

// storedOrder lists the columns that Doris gets, those of the key first.
func storedOrder(table *change.Table) []int {
	order := slices.Clone(table.Key)
	for i, c := range table.Columns {
		if !c.Absent && !slices.Contains(table.Key, i) {
			order = append(order, i)
		}
	}
	return order
}

func storedType(table *change.Table, i int) string {
	return columnType(table.Columns[i].Type, slices.Contains(table.Key, i))
}

func columnDefinition(table *change.Table, i int) string {
	definition := mysqlconn.Ident(table.Columns[i].Name) + " " + storedType(table, i)
	if slices.Contains(table.Key, i) {
		return definition + " NOT NULL"
	}
	return definition + " NULL"
}
