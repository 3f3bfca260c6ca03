package dsn

import (
	"fmt"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/pgdev"
	"github.com/pgsteel/pgsteel/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// formatLogin returns keyword/value parameters for cluster, with no host.
func formatLogin(t *testing.T, cluster *pgdev.Cluster) string {
	t.Helper()
	address, err := url.Parse(cluster.DSN("postgres"))
	if err != nil {
		t.Fatal(err)
	}
	password, _ := address.User.Password()
	return fmt.Sprintf("user=postgres password=%s port=%d ", password, cluster.Port())
}

// queryText connects with dsn and returns the query's one value.
func queryText(t *testing.T, dsn, query string) (text string, err error) {
	t.Helper()
	config, err := Parse(dsn)
	if err != nil {
		return "", err
	}
	conn, err := pgx.ConnectConfig(t.Context(), config)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close(t.Context()) }()
	err = conn.QueryRow(t.Context(), query).Scan(&text)
	return text, err
}

// expectResult checks that the query's value, or else the error, contains expected.
func expectResult(t *testing.T, dsn, query, expected string) {
	t.Helper()
	actual, err := queryText(t, dsn, query)
	if err != nil {
		actual = "error: " + err.Error()
	}
	if !strings.Contains(actual, expected) {
		t.Errorf("%s: got %q, expected %q", dsn, actual, expected)
	}
}

func TestLibpqParametersConnect(t *testing.T) {
	cluster := pgtest.Shared(t)
	for _, parameter := range strings.Fields(`keepalives=1 keepalives=0 keepalives_idle=30 keepalives_interval=0 keepalives_count=5
		tcp_user_timeout=9000 hostaddr=127.0.0.1 fallback_application_name=x load_balance_hosts=random load_balance_hosts=disable
		ssl_min_protocol_version=TLSv1.3 ssl_max_protocol_version=tlsv1.2 gssencmode=disable gssencmode=prefer gsslib=gssapi
		gssdelegation=0 sslcompression=0 sslcompression=1 requirepeer=nobody requiressl=0 replication=off client_encoding=auto
		sslcrl=unused sslcrldir=unused sslkeylogfile=unused oauth_issuer= scram_client_key= krbsrvname=postgres sslsni=0
		sslcertmode=allow sslnegotiation=postgres channel_binding=prefer require_auth=scram-sha-256 min_protocol_version=3.0
		max_protocol_version=latest target_session_attrs=primary connect_timeout=10 options=-cjit%3Doff work_mem=5MB`) {
		expectResult(t, cluster.DSN("postgres")+"&"+parameter, "SELECT 'connected'", "connected")
		expectResult(t, formatLogin(t, cluster)+"host=127.0.0.1 sslmode=disable "+strings.ReplaceAll(parameter, "%3D", "="), "SELECT 'connected'", "connected")
	}
}

func TestParametersTakeEffect(t *testing.T) {
	login := formatLogin(t, pgtest.Shared(t))
	const query = "SELECT concat_ws('|', host(inet_server_addr()), current_setting('application_name'), current_setting('work_mem'))"
	serviceFile := filepath.Join(t.TempDir(), "services")
	writeFile(t, serviceFile, []byte("[shop]\nhostaddr=127.0.0.1\nkeepalives=1\nfallback_application_name=filed\n"))
	t.Setenv("PGSERVICEFILE", serviceFile)
	for parameters, expected := range map[string]string{
		"hostaddr=127.0.0.1 work_mem=5MB":                                    "127.0.0.1||5MB",
		"host=db.invalid hostaddr=127.0.0.1 fallback_application_name=spare": "127.0.0.1|spare|",
		"host=127.0.0.1 fallback_application_name=spare application_name=a":  "127.0.0.1|a|",
		`host=127.0.0.1 application_name=a=\`:                                "127.0.0.1|a=|",
		"host=127.0.0.1 application_name=":                                   "127.0.0.1||",
		"service=shop":                                                       "127.0.0.1|filed|",
		"host=127.0.0.1 requiressl=1":                                        "server refused TLS",
	} {
		expectResult(t, login+parameters, query, expected)
	}
	t.Setenv("PGHOSTADDR", "127.0.0.1")
	expectResult(t, login+"host=db.invalid", query, "127.0.0.1|")
	t.Setenv("PGGSSENCMODE", "require")
	expectResult(t, login, query, "gssencmode (from PGGSSENCMODE) requires GSSAPI encryption")
	expectResult(t, login+"gssencmode=disable", query, "127.0.0.1|")
}

func formatAttempts(t *testing.T, dsn string) string {
	t.Helper()
	config, err := Parse(dsn)
	if err != nil {
		t.Fatal(err)
	}
	var attempts []string
	for _, attempt := range listAttempts(config) {
		text := fmt.Sprintf("%s:%d", attempt.Host, attempt.Port)
		if attempt.TLSConfig != nil {
			text += "+tls:" + attempt.TLSConfig.ServerName
		}
		attempts = append(attempts, text)
	}
	return strings.Join(attempts, " ")
}

func TestHostLists(t *testing.T) {
	for dsn, expected := range map[string]string{
		"hostaddr=127.0.0.1,::1 port=1,2 sslmode=disable":          "127.0.0.1:1 ::1:2",
		"host=db,/run/pg@15,db hostaddr=127.0.0.1,,::1 port=1,2,3": "127.0.0.1:1+tls:db 127.0.0.1:1 /run/pg@15:2 ::1:3+tls:db ::1:3",
		"postgres://a:1,[::1]:2,%2Fa%20b:3/shop?requiressl=1":      "a:1+tls:a ::1:2+tls: /a b:3",
		"postgres://u:p?q@a:1?hostaddr=127.0.0.2&sslmode=disable&": "127.0.0.2:1",
		"postgres://a:1/shop?user=me@example&sslmode=verify-full":  "a:1+tls:a",
	} {
		if actual := formatAttempts(t, dsn); actual != expected {
			t.Errorf("%s: got %s, expected %s", dsn, actual, expected)
		}
	}
	orders := map[string]bool{}
	for range 64 {
		orders[formatAttempts(t, "host=a,b port=1,2 load_balance_hosts=random")] = true
	}
	if len(orders) != 2 || !orders["a:1+tls:a a:1 b:2+tls:b b:2"] || !orders["b:2+tls:b b:2 a:1+tls:a a:1"] {
		t.Errorf("load_balance_hosts=random gave the orders %v", orders)
	}
}

func TestErrorsNameTheCauseAndNoPassword(t *testing.T) {
	for dsn, expected := range map[string]string{
		"gssencmode=require":                           "gssencmode requires GSSAPI encryption",
		"gssencmode=hunter2":                           "gssencmode must be",
		"scram_client_key=hunter2":                     "scram_client_key is not supported",
		"oauth_client_secret=hunter2":                  "oauth_client_secret is not supported",
		"replication=database":                         "replication is not supported",
		"keepalives_idle=5password=hunter2":            "keepalives_idle must be a 32-bit integer",
		"load_balance_hosts=hunter2":                   "load_balance_hosts must be",
		"hostaddr=hunter2":                             "hostaddr must list IP addresses",
		"host=a,b hostaddr=::1":                        "list 2 and 1 values",
		"ssl_min_protocol_version=hunter2":             "ssl_min_protocol_version must be",
		"ssl_max_protocol_version=TLSv1.1":             "ssl_max_protocol_version is below",
		"host=a sslcrl=hunter2":                        "sslcrl needs sslrootcert",
		"host=a sslrootcert=system sslcrldir=hunter2":  "sslcrldir is not usable: no such file",
		"host=a requiressl=1 sslmode=disable":          "requiressl contradicts",
		"password = hunter2 port=x":                    "malformed: invalid port;",
		"password=two hunter2":                         "malformed: failed to parse as keyword/value;",
		"password='hunter2":                            "malformed: failed to parse as keyword/value;",
		"password=hunter2 host=a sslmode=maybe":        "sslmode is invalid",
		"channel_binding=require,password=hunter2":     "unknown channel_binding value;",
		"host=a sslrootcert=ca.crt,password=hunter2":   "unable to read CA file: no such file",
		"host=a;password=hunter2":                      "ambiguous; separate",
		"postgres://app:hunter2%zz@a/shop":             "malformed: failed to parse as URL;",
		"postgres://app:hunter2/x@a/shop":              "malformed: invalid port;",
		"postgres://app:x@hunter2@a/shop":              "ambiguous; in a URL",
		"postgres://app:x@a,hunter2@a/shop":            "ambiguous; in a URL",
		"postgres://app:12/hunter2%21@a/shop":          "ambiguous; in a URL",
		"postgres://app:x@hunter2?y@a/shop?sslmode=no": "the DSN is",
	} {
		_, err := Parse(dsn)
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, expected %q and no password", dsn, err, expected)
		}
	}
}

func TestRequirePeer(t *testing.T) {
	cluster := pgtest.Cluster(t, map[string]string{"unix_socket_directories": "."})
	serverUser, err := user.LookupId(fmt.Sprint(getOwner(t, cluster.DataDir())))
	if err != nil {
		t.Fatal(err)
	}
	dsn := formatLogin(t, cluster) + "host=" + cluster.DataDir()
	expectResult(t, dsn+" keepalives_idle=5 requirepeer="+serverUser.Username, "SELECT 'connected'", "connected")
	expectResult(t, dsn+" requirepeer=another", "SELECT 'connected'", "the server runs as user "+serverUser.Username)
}

func writeFile(t *testing.T, path string, content []byte) {
	t.Helper()
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
}
