package mysqlsource

import (
	"context"
	"strconv"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/managed"
	"github.com/baton-cdc/baton/internal/source"
)

func (p *preflight) checkSettings(ctx context.Context) error {
	admin, err := p.conn.Administration(ctx)
	if err != nil {
		return err
	}
	if p.variables["log_bin"] != "ON" {
		p.Findings.Problem(logBinFix(admin.Service), "log_bin is OFF, so the server keeps no binary log")
	}
	for _, setting := range [][2]string{
		{"binlog_format", "ROW"}, {"binlog_row_image", "FULL"}, {"binlog_row_metadata", "FULL"}, {"binlog_row_value_options", ""},
	} {
		if name, want := setting[0], setting[1]; p.variables[name] != want {
			fix := admin.Set(fault.Source, name, "'"+want+"'").Then(fault.Remedyf("have the application reconnect"))
			p.Findings.Problem(fix, "%s is %s, and must be '%s'", name, p.variables[name], want)
		}
	}
	if !p.mariaDB && p.variables["gtid_mode"] != "ON" {
		p.Findings.Advisef("turn gtid_mode ON before the job first starts", "gtid_mode is %s, so the job's position will hold on this server only", p.variables["gtid_mode"])
	}
	if admin.Service.Amazon() {
		return p.adviseOnAmazonRetention(ctx, admin.Service)
	}
	p.variables.adviseOnRetention(admin, &p.Findings)
	return nil
}

func logBinFix(service managed.Service) fault.Remedy {
	switch service {
	case managed.RDS:
		return fault.Remedyf("on %s, turn automated backups on, with a retention period of at least one day", service)
	case managed.Aurora:
		return service.Set("binlog_format", "ROW").Then(fault.Remedyf("restart the writer instance"))
	case managed.CloudSQL:
		return fault.Remedyf("on %s, turn point-in-time recovery on, which restarts the instance", service)
	default:
		return fault.Remedyf("put log_bin and a server_id in the server's option file, and restart it")
	}
}

const mustCopyAgain = "a job whose copy or pause takes more than %v has to copy again"

// adviseOnRetention is for a server that purges its log by its own variables.
func (v variables) adviseOnRetention(admin mysqlconn.Administration, findings *fault.Findings) {
	const day = 24 * time.Hour
	name, unit := "binlog_expire_logs_seconds", time.Second
	// MariaDB 10.5 has only the older variable, and MySQL 8.0 refuses to set one while the other is set.
	if days, _ := strconv.ParseFloat(v["expire_logs_days"], 64); days > 0 && (v[name] == "" || v[name] == "0") {
		name, unit = "expire_logs_days", day
	}
	units, _ := strconv.ParseFloat(v[name], 64)
	kept := time.Duration(units * float64(unit))
	fix := admin.Set(fault.Source, name, strconv.Itoa(int(source.AdvisedRetention/unit)))
	switch {
	case kept == 0 && admin.Service == managed.Azure: // elsewhere that is for ever
		findings.Advise(fix, "%s is 0, with which Azure purges the binary log at once: a job has to copy again after any pause, and may never finish a copy", name)
	case 0 < kept && kept < source.ShortRetention && v["binlog_expire_logs_auto_purge"] != "OFF":
		findings.Advise(fix, "%s is %s: "+mustCopyAgain, name, v[name], kept)
	}
}

// adviseOnAmazonRetention reads the setting that Amazon purges the log by, whatever the server's variables say.
func (p *preflight) adviseOnAmazonRetention(ctx context.Context, service managed.Service) error {
	keep := "CALL mysql.rds_set_configuration('binlog retention hours', " + strconv.Itoa(int(source.AdvisedRetention.Hours())) + ")"
	rows, err := p.conn.Query(ctx, "SELECT COALESCE(MAX(value), '0') FROM mysql.rds_configuration WHERE name = 'binlog retention hours'")
	if denied(err) || mysqlconn.Code(err) == gomysql.ER_NO_SUCH_TABLE {
		// To set it unseen could shorten it.
		p.Findings.Advise(p.grant("SELECT", "mysql.rds_configuration").Notef("and if it is not set: %s", keep),
			"the user may not see the binlog retention hours of %s, which by default keeps no binary log for a job to go on from", service)
		return nil
	}
	if err != nil {
		return err
	}
	hours, _ := strconv.Atoi(rows[0][0])
	switch kept := time.Duration(hours) * time.Hour; {
	case kept == 0:
		p.Findings.Advise(fault.Source.Run(keep),
			"binlog retention hours is not set, so %s purges the binary log within minutes: a job has to copy again after any pause, and may never finish a copy", service)
	case kept < source.ShortRetention:
		p.Findings.Advise(fault.Source.Run(keep), "binlog retention hours is %d: "+mustCopyAgain, hours, kept)
	}
	return nil
}
