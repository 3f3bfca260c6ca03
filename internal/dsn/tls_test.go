package dsn

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/internal/pgtest"
)

const serverSerial = 2

func getOwner(t *testing.T, path string) int {
	t.Helper()
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	return int(info.Sys().(*syscall.Stat_t).Uid)
}

// authority is a certificate authority. The server's certificate shares its key.
type authority struct {
	t           *testing.T
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
}

func newAuthority(t *testing.T) authority {
	t.Helper()
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "root"}, NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	der, signErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	certificate, parseErr := x509.ParseCertificate(der)
	if err := errors.Join(keyErr, signErr, parseErr); err != nil {
		t.Fatal(err)
	}
	return authority{t, key, certificate}
}

func (a authority) writePEM(path, kind string, der []byte, err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
	writeFile(a.t, path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func (a authority) writeRevocationList(path string, serial int64, validity time.Duration) {
	issued := time.Now().Add(-time.Hour)
	der, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		Number: big.NewInt(1), ThisUpdate: issued, NextUpdate: time.Now().Add(validity),
		RevokedCertificateEntries: []x509.RevocationListEntry{{SerialNumber: big.NewInt(serial), RevocationTime: issued}},
	}, a.certificate, a.key)
	a.writePEM(path, "X509 CRL", der, err)
}

// startTLSServer returns a DSN for a server that has a certificate for db.invalid.
func (a authority) startTLSServer() string {
	t := a.t
	cluster := pgtest.Cluster(t, nil)
	keyPath, certificatePath := filepath.Join(cluster.DataDir(), "server.key"), filepath.Join(cluster.DataDir(), "server.crt")
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		SerialNumber: big.NewInt(serverSerial), Subject: pkix.Name{CommonName: "server"}, DNSNames: []string{"db.invalid"}, NotAfter: a.certificate.NotAfter,
	}, a.certificate, a.key.Public(), a.key)
	a.writePEM(certificatePath, "CERTIFICATE", der, err)
	der, err = x509.MarshalPKCS8PrivateKey(a.key)
	a.writePEM(keyPath, "PRIVATE KEY", der, err)
	pgtest.Exec(t, pgtest.Connect(t, cluster.DSN("postgres")), "ALTER SYSTEM SET ssl = on")
	owner := getOwner(t, cluster.DataDir())
	if err := errors.Join(os.Chown(keyPath, owner, -1), os.Chown(certificatePath, owner, -1), cluster.Restart(t.Context())); err != nil {
		t.Fatal(err)
	}
	a.writePEM("root.crt", "CERTIFICATE", a.certificate.Raw, nil)
	return formatLogin(t, cluster) + "host=db.invalid hostaddr=127.0.0.1 sslrootcert=root.crt sslmode=verify-full "
}

func TestTLSParameters(t *testing.T) {
	home := t.TempDir()
	t.Chdir(home)
	root := newAuthority(t)
	dsn := root.startTLSServer()
	root.writeRevocationList("current.crl", serverSerial+1, time.Hour)
	root.writeRevocationList("expired.crl", serverSerial+1, -time.Minute)
	root.writeRevocationList("0123abcd.r0", serverSerial, time.Hour)
	newAuthority(t).writeRevocationList("foreign.crl", serverSerial+1, time.Hour)

	const query = "SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
	for parameters, expected := range map[string]string{
		"ssl_min_protocol_version=TLSv1.3 sslkeylogfile=keys": "TLSv1.3",
		"ssl_max_protocol_version=TLSv1.2":                    "TLSv1.2",
		"host=other.invalid":                                  "not other.invalid",
		"sslcrl=current.crl":                                  "TLSv1.3",
		"sslcrl=expired.crl":                                  "no current and complete revocation list",
		"sslcrl=foreign.crl":                                  "no current and complete revocation list",
		"sslcrl=0123abcd.r0 sslmode=verify-ca":                `sslcrl: the certificate "CN=server" is revoked`,
		"sslcrldir=.":                                         `sslcrldir: the certificate "CN=server" is revoked`,
		"sslcrl=root.crt":                                     "found no revocation list",
	} {
		expectResult(t, dsn+parameters, query, expected)
	}
	if keys, err := os.ReadFile("keys"); !strings.Contains(string(keys), "CLIENT_TRAFFIC_SECRET_0") {
		t.Errorf("sslkeylogfile holds %q: %v", keys, err)
	}

	t.Setenv("HOME", home)
	if err := os.Mkdir(".postgresql", 0o700); err != nil {
		t.Fatal(err)
	}
	root.writeRevocationList(".postgresql/root.crl", serverSerial, time.Hour)
	expectResult(t, dsn, query, "is revoked")
}
