package dsn

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

// environmentVariables lists the libpq parameters that pgx does not know, each with its variable if it has one.
var environmentVariables = map[string]string{
	"hostaddr": "PGHOSTADDR", "load_balance_hosts": "PGLOADBALANCEHOSTS", "requirepeer": "PGREQUIREPEER",
	"keepalives": "", "keepalives_idle": "", "keepalives_interval": "", "keepalives_count": "", "tcp_user_timeout": "",
	"ssl_min_protocol_version": "PGSSLMINPROTOCOLVERSION", "ssl_max_protocol_version": "PGSSLMAXPROTOCOLVERSION",
	"sslcrl": "PGSSLCRL", "sslcrldir": "PGSSLCRLDIR", "sslkeylogfile": "", "requiressl": "PGREQUIRESSL",
	"fallback_application_name": "",

	// checkSupport refuses some or all values of these.
	"gssencmode": "PGGSSENCMODE", "replication": "", "scram_client_key": "", "scram_server_key": "",
	"oauth_issuer": "", "oauth_client_id": "", "oauth_client_secret": "", "oauth_scope": "",

	// These have no effect: supported servers never compress, and pgsteel never authenticates with GSSAPI.
	"sslcompression": "", "gsslib": "", "gssdelegation": "",
}

// parameters holds the values of environmentVariables' keys that the DSN or the service file sets.
type parameters map[string]string

// extractParameters removes libpq's parameters from the settings that config sends to the server.
func extractParameters(config *pgx.ConnConfig) parameters {
	params := parameters{}
	for name := range environmentVariables {
		if text, isSet := config.RuntimeParams[name]; isSet {
			params[name] = text
			delete(config.RuntimeParams, name)
		}
	}
	return params
}

// get returns a parameter's value, or else its environment variable's.
func (p parameters) get(name string) string {
	if text, isSet := p[name]; isSet {
		return text
	}
	return os.Getenv(environmentVariables[name])
}

// newError returns an error that names the parameter, or the environment variable that set it.
func (p parameters) newError(name, format string, args ...any) error {
	if _, isSet := p[name]; !isSet && p.get(name) != "" {
		name += " (from " + environmentVariables[name] + ")"
	}
	return fmt.Errorf("the connection parameter %s %w", name, fmt.Errorf(format, args...))
}

// getInteger returns an integer parameter, or fallback if it is not set.
func (p parameters) getInteger(name string, fallback int) (int, error) {
	text := strings.TrimSpace(p.get(name))
	if text == "" {
		return fallback, nil
	}
	number, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, p.newError(name, "must be a 32-bit integer with no unit")
	}
	return int(number), nil
}

// checkSupport refuses parameters that ask for something that pgx cannot do.
func checkSupport(params parameters) error {
	switch params.get("gssencmode") {
	case "", "disable", "prefer":
	case "require":
		return params.newError("gssencmode", "requires GSSAPI encryption, which pgsteel does not support; use sslmode=verify-full instead")
	default:
		return params.newError("gssencmode", "must be disable, prefer or require")
	}
	if !slices.Contains([]string{"", "0", "off", "no", "false"}, strings.ToLower(params.get("replication"))) {
		return params.newError("replication", "is not supported; remove it, as pgsteel opens its own replication connection")
	}
	for _, name := range []string{"scram_client_key", "scram_server_key", "oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scope"} {
		if params.get(name) != "" {
			return params.newError(name, "is not supported; remove it, and authenticate with a password or a client certificate")
		}
	}
	return nil
}
