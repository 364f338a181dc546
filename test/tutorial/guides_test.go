package tutorial

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestMovingPostgreSQL(t *testing.T) {
	t.Parallel()
	config := servers.Config{Engine: servers.PostgreSQL}
	old, moved := &servers.Database{Server: servers.New(t, config), Name: "shop"}, &servers.Database{Server: servers.New(t, config), Name: "shop"}
	old.Server.Exec(t, "CREATE ROLE app LOGIN PASSWORD 'example'")
	old.Server.Exec(t, "CREATE DATABASE shop OWNER app")
	old.Exec(t, `SET ROLE app;
		CREATE TABLE customers(id serial PRIMARY KEY, name text NOT NULL UNIQUE);
		CREATE TABLE orders(id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, customer int NOT NULL REFERENCES customers,
			item text NOT NULL, quantity int NOT NULL DEFAULT 1 CHECK (quantity > 0));
		CREATE VIEW totals AS SELECT customer, sum(quantity) FROM orders GROUP BY 1;
		INSERT INTO customers(name) VALUES ('Ada')`)
	pooler := servers.NewPoolerFor(t, old, "app", "example")
	text := strings.NewReplacer("old.example.com:5432", old.Server.Addr, "new.example.com:5432", moved.Server.Addr,
		"pool.example.com:6432", pooler.Addr, "/etc/pgbouncer/pool", pooler.PoolFile()).Replace(readPage(t, "move-postgresql.md"))

	conn, err := pgconn.Connect(t.Context(), pooler.URL("app"))
	rig.Must(t, err)
	var stop atomic.Bool
	written, stopped := 0, make(chan error, 1)
	go func() {
		defer func() { _ = conn.Close(t.Context()) }()
		var err error
		for ; err == nil && !stop.Load(); time.Sleep(10 * time.Millisecond) {
			err = conn.Exec(t.Context(), "INSERT INTO orders(customer, item) VALUES (1, 'cup')").Close()
			written++
		}
		stopped <- err
	}()
	running := newShell(t, filepath.Dir(rig.Binary(t, "baton")), old.Server.Bin).follow(t, text)
	requireSuccess(t, running, "baton run")
	stop.Store(true)
	rig.Must(t, <-stopped)

	rig.Expect(t, rig.Postgres{Database: old}, "SELECT sum FROM totals", fmt.Sprint(written+1))
	rig.Expect(t, rig.Postgres{Database: moved}, "SELECT count(*) FROM pg_constraint WHERE conrelid = 'orders'::regclass AND contype IN ('f', 'c') AND convalidated", "2")
}

func TestFromMySQLToPostgreSQL(t *testing.T) {
	t.Parallel()
	old := &servers.Database{Server: servers.New(t, servers.Config{Engine: servers.MySQL}), Name: "shop"}
	moved := &servers.Database{Server: servers.New(t, servers.Config{Engine: servers.PostgreSQL}), Name: "shop"}
	old.Server.Exec(t, "CREATE DATABASE shop")
	old.Exec(t, `CREATE TABLE Customers(Id int AUTO_INCREMENT PRIMARY KEY, Name varchar(40) NOT NULL, Active boolean NOT NULL DEFAULT TRUE);
		CREATE TABLE Orders(Id bigint AUTO_INCREMENT PRIMARY KEY, Customer int NOT NULL, Item varchar(40) NOT NULL,
			Quantity int NOT NULL DEFAULT 1, State enum('new', 'sent') NOT NULL DEFAULT 'new',
			Changed timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP, FOREIGN KEY (Customer) REFERENCES Customers(Id));
		INSERT INTO Customers(Name) VALUES ('Ada'); INSERT INTO Orders(Customer, Item) VALUES (1, 'cup')`)
	host, port, err := net.SplitHostPort(old.Server.Addr)
	rig.Must(t, err)
	text := strings.NewReplacer("old.example.com:3306", old.Server.Addr, "old.example.com -P 3306", host+" -P "+port,
		"new.example.com:5432", moved.Server.Addr).Replace(readPage(t, "mysql-to-postgresql.md"))

	running := newShell(t, filepath.Dir(rig.Binary(t, "baton")), moved.Server.Bin, old.Server.Bin).follow(t, text)
	requireSuccess(t, running, "baton run")
	rig.Expect(t, rig.Postgres{Database: moved}, "SELECT count(*) FROM pg_constraint WHERE conrelid = 'orders'::regclass AND contype = 'f' AND convalidated", "1")
}
