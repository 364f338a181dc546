package mysqlconn_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestTLSOptions(t *testing.T) {
	// MySQL makes itself an authority and certificates, which name no host.
	secure := rig.NewMySQL(t, servers.Shared(t, servers.MySQL))
	data := secure.Exec(t, "SELECT @@datadir")[0][0]
	authority, stranger := filepath.Join(data, "ca.pem"), filepath.Join(data, "client-cert.pem")
	certified := rig.NewMySQL(t, secure.Server)
	certified.Exec(t, "ALTER USER "+certified.Role()+" REQUIRE X509")
	plain := rig.NewMySQL(t, servers.SharedWith(t, servers.Config{Engine: servers.MariaDB, Settings: map[string]string{"ssl": "OFF"}}))
	for _, c := range []struct {
		db               rig.MySQL
		parameters, want string
	}{
		{secure, "", "encrypted"},
		{secure, "ssl-mode=disabled", "plain"},
		{secure, "ssl-mode=REQUIRED", "encrypted"},
		{secure, "ssl-mode=VERIFY_CA&ssl-ca=" + authority, "encrypted"},
		{secure, "ssl-ca=" + stranger, "unknown authority"},
		{secure, "ssl-mode=REQUIRED&ssl-ca=" + stranger, "unknown authority"},
		{secure, "ssl-mode=VERIFY_IDENTITY&ssl-ca=" + authority, "cannot validate certificate for 127.0.0.1"},
		{secure, "ssl-mode=DISABLED&ssl-ca=" + authority, "would leave unchecked"},
		{secure, "ssl-mode=VERIFY_CA", "names no authority"},
		{secure, "ssl-ca=" + filepath.Join(data, "absent.pem"), "no such file"},
		{secure, "ssl-mode=sometimes", "unknown ssl-mode"},
		{secure, "tls=true", `unknown parameter "tls"`},
		{certified, "", "Access denied"},
		{certified, "ssl-cert=" + stranger + "&ssl-key=" + filepath.Join(data, "client-key.pem"), "encrypted"},
		{plain, "", "plain"},
		{plain, "ssl-mode=REQUIRED", "does not offer TLS"},
	} {
		c.db.Grant(t, rig.SinkSide)
		got, err := transport(t, strings.TrimSuffix(c.db.JobURL(c.db.Addr())+"?"+c.parameters, "?"))
		if got != c.want && (!fault.NeedsPerson(err) || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %q, %v; want %q", c.parameters, got, err, c.want)
		}
	}
}

func TestTLSIsRequiredOffLoopback(t *testing.T) {
	for rest, optional := range map[string]bool{
		"localhost/shop": true, "[::1]/shop": true, "db1/shop?socket=/run/mysql": true, "db1/shop?ssl-mode=PREFERRED": true,
		"db1/shop": false, "192.0.2.1/shop": false, "db1/shop?ssl-mode=": false,
	} {
		config, err := parse(t, "mysql://cdc@"+rest)
		rig.Must(t, err)
		if config.TLS == nil || config.TLSOptional != optional {
			t.Errorf("%s: got %+v", rest, *config)
		}
		if config.TLSByDefault && (config.At("db2", "3306").TLSOptional || !config.At("127.0.0.1", "3306").TLSOptional) {
			t.Errorf("%s: another host is not judged by itself", rest)
		}
	}
}

func transport(t *testing.T, url string) (string, error) {
	config, err := parse(t, url)
	if err != nil {
		return "", err
	}
	conn, err := config.Dial(t.Context())
	if err != nil {
		return "", err
	}
	defer conn.Close()
	row, err := conn.QueryRow(t.Context(), "SHOW SESSION STATUS LIKE 'Ssl_cipher'")
	rig.Must(t, err)
	if row[1] == "" {
		return "plain", nil
	}
	return "encrypted", nil
}
