package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// createSelfSignedCertificate returns a certificate for the loopback address and its key, as PEM.
func createSelfSignedCertificate(t *testing.T) (certificate, key string) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certificateDER, signErr := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(signErr, keyErr); err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificateDER})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

// requireTLS restarts the cluster so that all but the superuser need TLS and SCRAM, and returns its certificate's path.
func requireTLS(t *testing.T, db *steeltest.DB) string {
	t.Helper()
	dir := db.Cluster.DataDir()
	info, err := os.Stat(dir)
	if err != nil {
		t.Fatal(err)
	}
	certificate, key := createSelfSignedCertificate(t)
	keyPath := writePublicFile(t, dir, "server.key", key)
	if err := errors.Join(os.Chmod(keyPath, 0o600), os.Chown(keyPath, int(info.Sys().(*syscall.Stat_t).Uid), -1)); err != nil {
		t.Fatal(err)
	}
	certificatePath := writePublicFile(t, dir, "server.crt", certificate)
	writePublicFile(t, dir, "pg_hba.conf", "host all postgres 127.0.0.1/32 scram-sha-256\nhostssl app all 127.0.0.1/32 scram-sha-256\n")
	db.Super.Exec("ALTER SYSTEM SET ssl = on")
	if err := db.Cluster.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	return certificatePath
}

func checkTLSAndSCRAM(t *testing.T, binary installedBinary) {
	db := steeltest.InstallIn(t, pgtest.Cluster(t, nil))
	other := db.Role("other", "IN ROLE steel_owner")
	db.Super.Exec("GRANT CREATE ON SCHEMA public TO app_other")
	certificate := requireTLS(t, db)
	verified := func(dsn, root string) string {
		return strings.Replace(dsn, "sslmode=disable", "sslmode=verify-full&sslrootcert="+url.QueryEscape(root), 1)
	}

	dir := t.TempDir()
	untrusted, _ := createSelfSignedCertificate(t)
	out, err := binary.command(t, verified(db.DSN, writePublicFile(t, dir, "stranger.crt", untrusted)), "run").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "certificate") || strings.Contains(string(out), db.Super.Conn().Config().Password) {
		t.Errorf("a server with an unknown certificate gave %v:\n%s", err, out)
	}

	db.DSN, other.DSN = verified(db.DSN, certificate), verified(other.DSN, certificate)
	writePublicFile(t, dir, "pgsteel.yaml", fmt.Sprintf("owners:\n  app_other: %q\n", other.DSN))
	binary.serve(t, db.DSN, "--config", filepath.Join(dir, "pgsteel.yaml"))
	for _, owner := range []*steeltest.Session{db.Session, other} {
		owner.Exec(fmt.Sprintf(`CREATE TABLE %s (id int PRIMARY KEY, twice int); INSERT INTO %[1]s VALUES (21);
			SELECT steel.register('%[1]s', 'twice', '(* 2 $id)')`, owner.User()))
		owner.Wait()
		owner.ExpectRows("SELECT twice FROM "+owner.User(), "42")
	}
	db.Super.ExpectRows(`SELECT DISTINCT usename, backend_type, ssl FROM pg_stat_activity JOIN pg_stat_ssl USING (pid)
		WHERE usename <> 'postgres' AND application_name <> '' ORDER BY 1, 2`,
		"app_other|client backend|t", "app_owner|client backend|t", "app_owner|walsender|t")
}
