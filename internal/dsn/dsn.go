// Package dsn parses connection strings as libpq does.
//
// pgx sends every parameter that it does not know to the server as a setting, which fails the
// connection. Parse takes libpq's parameters out of those settings and implements each one,
// ignores it where it has no effect, or refuses it. Errors name parameters and never quote
// values, because any value of a mistyped DSN can be part of the password.
package dsn

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgsteel/pgsteel/internal/lazyregexp"
)

// Parse reads a URL or a keyword/value string, with libpq's environment variables and
// service file as defaults. No error contains any part of a password.
func Parse(dsn string) (*pgx.ConnConfig, error) {
	// With one port and no TLS, pgx lists each host once, and accepts a hostaddr list with no host list.
	probe, err := parseWithOverrides(dsn, map[string]string{"port": "1", "sslmode": "disable", "sslrootcert": ""})
	if err != nil {
		return nil, err
	}
	hosts, err := listHosts(probe, extractParameters(probe).get("hostaddr"))
	if err != nil {
		return nil, err
	}
	config, err := parseWithOverrides(dsn, map[string]string{"host": joinHostNames(hosts)})
	if err != nil {
		return nil, err
	}
	if err := checkAmbiguity(dsn, config); err != nil {
		return nil, err
	}
	params := extractParameters(config)
	assignAttempts(hosts, config)
	err = cmp.Or(checkSupport(params), configureHosts(config, hosts, params), configureTLS(config, params), configureDialer(config, params))
	if err != nil {
		return nil, err
	}
	if name := params.get("fallback_application_name"); name != "" && config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = name
	}
	if config.RuntimeParams["client_encoding"] == "auto" {
		config.RuntimeParams["client_encoding"] = "UTF8"
	}
	return config, nil
}

// cutURLPrefix returns a URL without its scheme and user information, which end where pgx ends them.
func cutURLPrefix(dsn string) (rest string, isURL bool) {
	scheme, rest, found := strings.Cut(dsn, "://")
	if !found || scheme != "postgres" && scheme != "postgresql" {
		return "", false
	}
	if i := strings.IndexAny(rest, "@/"); i >= 0 && rest[i] == '@' {
		rest = rest[i+1:]
	}
	return rest, true
}

// parseWithOverrides appends the overrides to dsn, where they take precedence, and has pgx parse it.
func parseWithOverrides(dsn string, overrides map[string]string) (*pgx.ConnConfig, error) {
	for key, value := range overrides {
		dsn = appendParameter(dsn, key, value)
	}
	config, err := pgx.ParseConfig(dsn)
	if err != nil {
		return nil, fmt.Errorf(`the DSN is malformed%s; write postgres://user:password@host:port/database or "host=... dbname=..."`, describeParseError(err))
	}
	return config, nil
}

func appendParameter(dsn, key, value string) string {
	rest, isURL := cutURLPrefix(dsn)
	if !isURL {
		return terminateLastValue(dsn) + " " + key + "='" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value) + "'"
	}
	switch {
	case !strings.Contains(rest, "?"):
		dsn += "?"
	case !strings.HasSuffix(rest, "?") && !strings.HasSuffix(rest, "&"):
		dsn += "&"
	}
	return dsn + key + "=" + strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
}

var (
	completePairs = lazyregexp.New(`(?s)^(\s*[^=\s]+\s*=\s*('(\\.|[^'\\])*'|(\\.|[^'\s\\])(\\.|[^\s\\])*))*`)
	emptyLastPair = lazyregexp.New(`^\s*[^=\s]+\s*=\s*\\?$`)
)

// terminateLastValue rewrites a final "key=" or backslash, which would absorb an appended parameter into its
// value.
func terminateLastValue(dsn string) string {
	switch rest := dsn[len(completePairs().FindString(dsn)):]; {
	case emptyLastPair().MatchString(rest):
		return strings.TrimSuffix(dsn, `\`) + "''"
	case rest == `\`:
		return strings.TrimSuffix(dsn, `\`)
	}
	return dsn
}

// describeParseError returns the part of a pgx error that quotes nothing from the DSN.
func describeParseError(err error) string {
	parseErr, ok := errors.AsType[*pgconn.ParseConfigError](err)
	if !ok {
		return ""
	}
	blank := *parseErr
	blank.ConnString = ""
	summary, detail, _ := strings.Cut(strings.TrimPrefix(blank.Error(), "cannot parse ``: "), " (")
	summary, _, _ = strings.Cut(summary, ":")
	if summary != "failed to configure TLS" {
		return ": " + summary
	}
	detail, _, _ = strings.Cut(strings.TrimSuffix(detail, ")"), ":")
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		detail += ": " + removePath(pathErr).Error()
	}
	return ": " + summary + " (" + detail + ")"
}

// checkAmbiguity refuses a DSN in which part of the password has been parsed as a name that connection errors quote.
func checkAmbiguity(dsn string, config *pgx.ConnConfig) error {
	names := slices.Collect(maps.Keys(config.RuntimeParams))
	for _, attempt := range listAttempts(config) {
		if !isSocketDirectory(attempt.Host) {
			names = append(names, attempt.Host)
		}
	}
	rest, _ := cutURLPrefix(dsn)
	hostAndPath, _, _ := strings.Cut(rest, "?")
	if strings.Contains(strings.Join(names, "")+hostAndPath, "@") {
		return errors.New("the DSN is ambiguous; in a URL's password write @ as %40 and / as %2F")
	}
	if strings.Contains(strings.ToLower(strings.Join(names, " ")+config.User+config.Database), "password=") {
		return errors.New("the DSN is ambiguous; separate its parameters with spaces, or in a URL with ? and &")
	}
	return nil
}
