package dsn

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"
)

var tlsVersions = map[string]uint16{
	"tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
}

// configureTLS applies the protocol versions, sslkeylogfile, sslcrl and sslcrldir to every attempt that uses TLS.
func configureTLS(config *pgx.ConnConfig, params parameters) error {
	minVersion, minErr := getTLSVersion(params, "ssl_min_protocol_version", "TLSv1.2")
	maxVersion, maxErr := getTLSVersion(params, "ssl_max_protocol_version", "TLSv1.3")
	if err := cmp.Or(minErr, maxErr); err != nil {
		return err
	}
	if minVersion > maxVersion {
		return params.newError("ssl_max_protocol_version", "is below ssl_min_protocol_version, whose default is TLSv1.2")
	}
	for _, attempt := range listAttempts(config) {
		// pgx finds the client certificate by this pointer, so the struct is changed in place.
		tlsConfig := attempt.TLSConfig
		if tlsConfig == nil {
			continue
		}
		tlsConfig.MinVersion, tlsConfig.MaxVersion = minVersion, maxVersion
		if path := params.get("sslkeylogfile"); path != "" {
			tlsConfig.KeyLogWriter = keyLogFile(path)
		}
		if err := configureRevocation(tlsConfig, params); err != nil {
			return err
		}
	}
	return nil
}

func getTLSVersion(params parameters, name, fallback string) (uint16, error) {
	version, isKnown := tlsVersions[strings.ToLower(cmp.Or(params.get(name), fallback))]
	if !isKnown {
		return 0, params.newError(name, "must be TLSv1, TLSv1.1, TLSv1.2 or TLSv1.3")
	}
	return version, nil
}

// keyLogFile is the path of a file that is opened for each write, since a configuration is never closed.
type keyLogFile string

func (path keyLogFile) Write(line []byte) (int, error) {
	file, err := os.OpenFile(string(path), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return 0, errors.New("open sslkeylogfile: " + removePath(err).Error())
	}
	count, err := file.Write(line)
	return count, cmp.Or(err, file.Close())
}

// removePath returns the cause of a file error without the path, which is a value from the DSN.
func removePath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
