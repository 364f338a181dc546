package servers

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
)

// mysqlFlavor serves MySQL and MariaDB.
type mysqlFlavor struct{}

// initialize copies a cached data folder, since making one takes seconds.
func (f mysqlFlavor) initialize(s *Server) error {
	program, args := f.daemon(s), []string{"--no-defaults", "--initialize-insecure", "--skip-log-bin", "--innodb-redo-log-capacity=8M"}
	if s.Engine == MariaDB {
		program = filepath.Join(s.Bin, "..", "bin", "mariadb-install-db")
		args = []string{"--no-defaults", "--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve", "--innodb-log-file-size=16M"}
	}
	// These can be chosen only now.
	for _, name := range []string{"lower_case_table_names", "innodb_page_size"} {
		if value, ok := s.Settings[name]; ok {
			args = append(args, "--"+name+"="+value)
		}
	}
	template, err := templateDir(f.daemon(s), args)
	if err != nil {
		return err
	}
	if _, err := os.Stat(template); err == nil {
		if err := os.CopyFS(s.dataDir(), os.DirFS(template)); err != nil {
			return err
		}
		return handOver(s.dataDir())
	}
	if err := s.runIn(program, append(args, "--datadir="+s.dataDir())...); err != nil {
		return err
	}
	// Without this file, each copy makes its own server_uuid.
	if err := os.RemoveAll(filepath.Join(s.dataDir(), "auto.cnf")); err != nil {
		return err
	}
	return saveTemplate(s.dataDir(), template)
}

// templateDir names the cached folder for one build of the server and one way of initializing it.
func templateDir(daemon string, args []string) (string, error) {
	info, err := os.Stat(daemon)
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	key := sha256.Sum256(fmt.Append(nil, daemon, info.Size(), info.ModTime().Unix(), args))
	return filepath.Join(cache, "baton", "templates", fmt.Sprintf("%x", key[:8])), err
}

func saveTemplate(data, template string) error {
	partial := template + "." + filepath.Base(filepath.Dir(data))
	defer os.RemoveAll(partial)
	if err := os.CopyFS(partial, os.DirFS(data)); err != nil {
		return err
	}
	if err := os.Rename(partial, template); !os.IsExist(err) { // another process may have been quicker
		return err
	}
	return nil
}

func (mysqlFlavor) daemon(s *Server) string {
	if s.Engine == MariaDB {
		return filepath.Join(s.Bin, "mariadbd")
	}
	return filepath.Join(s.Bin, "mysqld")
}

func (f mysqlFlavor) command(s *Server) *exec.Cmd {
	settings := map[string]string{
		"datadir":              s.dataDir(),
		"bind_address":         loopback,
		"port":                 s.port,
		"socket":               filepath.Join(s.dir, "socket"),
		"secure_file_priv":     s.dir,
		"server_id":            s.port,
		"max_connections":      "300",
		"character_set_server": "utf8mb4",
		"log_bin":              "binlog",
		"binlog_format":        "ROW",
		"binlog_row_image":     "FULL",
		"binlog_row_metadata":  "FULL",
	}
	if s.Engine == MySQL {
		maps.Copy(settings, map[string]string{"gtid_mode": "ON", "enforce_gtid_consistency": "ON", "mysqlx": "OFF"})
	}
	switch {
	case s.Durable:
		settings["sync_binlog"] = "1"
	case s.Engine == MySQL:
		maps.Copy(settings, map[string]string{"sync_binlog": "0", "innodb_flush_log_at_trx_commit": "2", "innodb_doublewrite": "OFF",
			"innodb_flush_method": "nosync", "innodb_redo_log_capacity": "32M"})
	default:
		maps.Copy(settings, map[string]string{"innodb_flush_log_at_trx_commit": "2", "innodb_doublewrite": "OFF",
			"innodb_flush_method": "nosync", "innodb_log_file_size": "16M"})
	}
	maps.Copy(settings, s.Settings)
	args := []string{"--no-defaults"}
	for name, value := range settings {
		if name == "log_bin" && value == "OFF" { // its value is otherwise a file name
			args = append(args, "--skip-log-bin")
		} else {
			args = append(args, "--"+name+"="+value)
		}
	}
	return exec.Command(f.daemon(s), args...)
}

func (mysqlFlavor) signals() (stop, crash syscall.Signal) { return syscall.SIGTERM, syscall.SIGKILL }

func (mysqlFlavor) adminURL(addr, database string) *url.URL {
	return &url.URL{Scheme: "mysql", User: url.User("root"), Host: addr, Path: "/" + database}
}

func (mysqlFlavor) connect(ctx context.Context, u *url.URL) (Conn, error) { return DialMySQL(ctx, u) }

// DialMySQL opens a session with any server that speaks MySQL's protocol.
func DialMySQL(ctx context.Context, u *url.URL) (Conn, error) {
	password, _ := u.User.Password()
	conn, err := client.ConnectWithContext(ctx, u.Host, u.User.Username(), password, strings.TrimPrefix(u.Path, "/"), 10*time.Second,
		func(c *client.Conn) error {
			if err := c.SetCapability(mysql.CLIENT_MULTI_STATEMENTS); err != nil {
				return err
			}
			return c.SetCapability(mysql.CLIENT_MULTI_RESULTS)
		})
	if err != nil {
		return nil, err
	}
	c := mysqlConn{conn}
	if _, err := c.Query(ctx, "SET NAMES utf8mb4"); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (mysqlFlavor) dropDatabase(ctx context.Context, admin Conn, name string) error {
	sessions, err := admin.Query(ctx, "SHOW PROCESSLIST")
	if err != nil {
		return err
	}
	for _, session := range sessions {
		if id, database := session[0], session[3]; database == name {
			_, _ = admin.Query(ctx, "KILL "+id) // it may have ended already
		}
	}
	_, err = admin.Query(ctx, "SET foreign_key_checks = 0; DROP DATABASE IF EXISTS "+name)
	return err
}

type mysqlConn struct{ conn *client.Conn }

func (c mysqlConn) Query(ctx context.Context, sql string) (rows Rows, failure error) {
	defer context.AfterFunc(ctx, func() { _ = c.conn.SetDeadline(time.Now()) })()
	_, err := c.conn.ExecuteMultiple(sql, func(result *mysql.Result, err error) {
		if failure = err; err == nil {
			rows, failure = textRows(result)
		}
	})
	if err != nil {
		return nil, err
	}
	return rows, failure
}

// textRows reads the wire's text, since the library's parsed numbers would print differently.
func textRows(result *mysql.Result) (Rows, error) {
	if result.Resultset == nil {
		return nil, nil
	}
	var rows Rows
	for _, data := range result.RowDatas {
		var row []string
		for len(data) > 0 {
			value, isNull, size, err := mysql.LengthEncodedString(data)
			if err != nil {
				return nil, err
			}
			if data = data[size:]; isNull {
				value = []byte(Null)
			}
			row = append(row, string(value))
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (c mysqlConn) Close() {
	if c.conn.Quit() != nil {
		_ = c.conn.Close()
	}
}
