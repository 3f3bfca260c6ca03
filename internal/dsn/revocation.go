package dsn

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/pgsteel/pgsteel/internal/lazyregexp"
)

// hashedListName matches the names that `openssl rehash` gives to revocation lists.
var hashedListName = lazyregexp.New(`^[0-9a-f]{8}\.r[0-9]+$`)

// revocationSource is where the certificate revocation lists are. Either path may be empty.
type revocationSource struct{ file, directory string }

// configureRevocation has each handshake check the server's chain against sslcrl and sslcrldir,
// or else against ~/.postgresql/root.crl if that exists.
func configureRevocation(tlsConfig *tls.Config, params parameters) error {
	source := revocationSource{file: params.get("sslcrl"), directory: params.get("sslcrldir")}
	name := "sslcrl"
	if source.file == "" && source.directory != "" {
		name = "sslcrldir"
	}
	roots := tlsConfig.RootCAs
	if source == (revocationSource{}) {
		source.file = findDefaultList()
		if source.file == "" || roots == nil {
			return nil
		}
	}
	if roots == nil {
		return params.newError(name, "needs sslrootcert, to verify the revocation lists")
	}
	if _, err := source.readLists(); err != nil {
		return params.newError(name, "is not usable: %w", err)
	}
	// The lists are read for each connection, as they expire and are replaced while the service runs.
	tlsConfig.VerifyConnection = func(state tls.ConnectionState) error {
		if err := source.checkServer(state.PeerCertificates, roots); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	}
	return nil
}

func findDefaultList() string {
	home, homeErr := os.UserHomeDir()
	path := filepath.Join(home, ".postgresql", "root.crl")
	if _, err := os.Stat(path); err != nil || homeErr != nil {
		return ""
	}
	return path
}

func (s revocationSource) listPaths() (paths []string, err error) {
	if s.file != "" {
		paths = append(paths, s.file)
	}
	if s.directory == "" {
		return paths, nil
	}
	entries, err := os.ReadDir(s.directory)
	for _, entry := range entries {
		if hashedListName().MatchString(entry.Name()) {
			paths = append(paths, filepath.Join(s.directory, entry.Name()))
		}
	}
	return paths, removePath(err)
}

func (s revocationSource) readLists() (lists []*x509.RevocationList, err error) {
	paths, err := s.listPaths()
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, removePath(err)
		}
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			if block.Type != "X509 CRL" {
				continue
			}
			list, err := x509.ParseRevocationList(block.Bytes)
			if err != nil {
				return nil, fmt.Errorf("%w; only version 2 revocation lists are supported", err)
			}
			lists = append(lists, list)
		}
	}
	if len(lists) == 0 {
		return nil, errors.New("found no revocation list in PEM format; a directory must be prepared with `openssl rehash`")
	}
	return lists, nil
}

// checkServer succeeds if the server has a chain to roots in which no certificate is revoked.
func (s revocationSource) checkServer(certificates []*x509.Certificate, roots *x509.CertPool) error {
	lists, err := s.readLists()
	if err != nil {
		return err
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range certificates[1:] {
		options.Intermediates.AddCert(certificate)
	}
	chains, err := certificates[0].Verify(options)
	for _, chain := range chains {
		err = checkChain(chain, lists)
		if err == nil {
			break
		}
	}
	return err
}

// checkChain requires, as libpq does, a current list from the issuer of every certificate.
func checkChain(chain []*x509.Certificate, lists []*x509.RevocationList) error {
	for i, certificate := range chain {
		issuer := chain[min(i+1, len(chain)-1)]
		isCovered := false
		for _, list := range lists {
			if !bytes.Equal(list.RawIssuer, issuer.RawSubject) || list.CheckSignatureFrom(issuer) != nil {
				continue
			}
			for _, entry := range list.RevokedCertificateEntries {
				if entry.SerialNumber.Cmp(certificate.SerialNumber) == 0 {
					return fmt.Errorf("the certificate %q is revoked", certificate.Subject)
				}
			}
			isCovered = isCovered || isCurrentAndComplete(list)
		}
		if !isCovered {
			return fmt.Errorf("the issuer %q has no current and complete revocation list; add or renew it", issuer.Subject)
		}
	}
	return nil
}

// isCurrentAndComplete is false for delta and partitioned lists, which a critical extension marks.
func isCurrentAndComplete(list *x509.RevocationList) bool {
	now := time.Now()
	isCurrent := !list.ThisUpdate.After(now) && (list.NextUpdate.IsZero() || list.NextUpdate.After(now))
	return isCurrent && !slices.ContainsFunc(list.Extensions, func(e pkix.Extension) bool { return e.Critical })
}
