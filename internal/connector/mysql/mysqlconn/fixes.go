package mysqlconn

import (
	"context"
	"strings"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/managed"
)

// Administration says how a server's settings can be changed.
type Administration struct {
	Service managed.Service
	MariaDB bool
}

// Administration recognises a managed service by what every user may see.
func (c *Conn) Administration(ctx context.Context) (Administration, error) {
	rows, err := c.Query(ctx, `SHOW GLOBAL VARIABLES WHERE Variable_name IN ('aurora_version', 'aad_auth_only', 'basedir', 'version')`)
	if err != nil {
		return Administration{}, err
	}
	variables := map[string]string{}
	for _, row := range rows {
		variables[row[0]] = row[1]
	}
	a := Administration{Service: recognise(variables), MariaDB: c.Version().MariaDB}
	if a.Service != managed.None {
		return a, nil
	}
	rows, err = c.Query(ctx, `SELECT 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = 'mysql' AND TABLE_NAME = 'rds_configuration'`)
	if len(rows) > 0 {
		a.Service = managed.RDS
	}
	return a, err
}

func recognise(variables map[string]string) managed.Service {
	switch {
	case variables["aurora_version"] != "":
		return managed.Aurora
	case strings.Contains(variables["basedir"], "/rdsdbbin/"):
		return managed.RDS
	case strings.Contains(variables["version"], "-google"):
		return managed.CloudSQL
	case variables["aad_auth_only"] != "", strings.Contains(variables["version"], "-azure"):
		return managed.Azure
	default:
		return managed.None
	}
}

// Set returns the fix that gives a global variable a value, which is a number or in single quotes, past a restart too.
func (a Administration) Set(end fault.End, name, value string) fault.Remedy {
	switch {
	case a.Service != managed.None:
		return a.Service.Set(name, strings.Trim(value, "'"))
	case a.MariaDB:
		return end.Run("SET GLOBAL "+name+" = "+value).Notef("and put %s = %s in the server's option file", name, value)
	default:
		return end.Run("SET PERSIST " + name + " = " + value)
	}
}

// Account returns the session's account, as GRANT names it.
func (c *Conn) Account(ctx context.Context) (string, error) {
	row, err := c.QueryRow(ctx, "SELECT CURRENT_USER()")
	if err != nil {
		return "", err
	}
	at := strings.LastIndexByte(row[0], '@')
	return Literal(row[0][:at]) + "@" + Literal(row[0][at+1:]), nil
}
