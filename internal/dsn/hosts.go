package dsn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// host is one element of the host and hostaddr lists.
type host struct {
	// name is used for the certificate check and the password file.
	name string
	// address is the IP address to connect to, or empty to resolve name.
	address string
	// attempts has two elements if sslmode allows both TLS and plain text.
	attempts []*pgconn.FallbackConfig
}

func isSocketDirectory(name string) bool { return strings.HasPrefix(name, "/") }

// listAttempts returns the connection attempts that pgx makes, in order.
func listAttempts(config *pgx.ConnConfig) []*pgconn.FallbackConfig {
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}
	return append([]*pgconn.FallbackConfig{first}, config.Fallbacks...)
}

// listHosts pairs the hosts of probe, which has one attempt for each, with the addresses in hostaddr.
func listHosts(probe *pgx.ConnConfig, hostaddr string) ([]host, error) {
	var hosts []host
	for _, attempt := range listAttempts(probe) {
		hosts = append(hosts, host{name: attempt.Host})
	}
	if hostaddr == "" {
		return hosts, nil
	}
	addresses := strings.Split(hostaddr, ",")
	if len(hosts) == 1 && isSocketDirectory(hosts[0].name) { // The default, when there is no host list.
		hosts = slices.Repeat(hosts, len(addresses))
	}
	if len(hosts) != len(addresses) {
		return nil, fmt.Errorf("the connection parameters host and hostaddr list %d and %d values; give one address for each host", len(hosts), len(addresses))
	}
	for i, address := range addresses {
		if address == "" {
			continue
		}
		if _, err := netip.ParseAddr(address); err != nil {
			return nil, errors.New("the connection parameter hostaddr must list IP addresses; put a host name in host")
		}
		hosts[i].address = address
		if isSocketDirectory(hosts[i].name) {
			hosts[i].name = address
		}
	}
	return hosts, nil
}

func joinHostNames(hosts []host) string {
	names := make([]string, len(hosts))
	for i, h := range hosts {
		names[i] = h.name
	}
	return strings.Join(names, ",")
}

// assignAttempts gives each host its attempts: one for a Unix socket, and the same number for every TCP host.
func assignAttempts(hosts []host, config *pgx.ConnConfig) {
	attempts := listAttempts(config)
	tcpHostCount := 0
	for _, h := range hosts {
		if !isSocketDirectory(h.name) {
			tcpHostCount++
		}
	}
	extraCount := len(attempts) - len(hosts)
	for i, h := range hosts {
		count := 1
		if !isSocketDirectory(h.name) {
			count += extraCount / tcpHostCount
		}
		hosts[i].attempts = attempts[:count:count]
		attempts = attempts[count:]
	}
}

// configureHosts applies hostaddr, requiressl and load_balance_hosts.
func configureHosts(config *pgx.ConnConfig, hosts []host, params parameters) error {
	switch params.get("load_balance_hosts") {
	case "", "disable":
	case "random":
		randomizeOrder(config, hosts)
	default:
		return params.newError("load_balance_hosts", "must be disable or random")
	}
	requiresTLS := strings.HasPrefix(params.get("requiressl"), "1")
	var attempts []*pgconn.FallbackConfig
	for _, h := range hosts {
		if requiresTLS && !isSocketDirectory(h.name) {
			h.attempts = slices.DeleteFunc(h.attempts, func(a *pgconn.FallbackConfig) bool { return a.TLSConfig == nil })
		}
		if len(h.attempts) == 0 {
			return params.newError("requiressl", "contradicts sslmode=disable; remove one of them")
		}
		for _, attempt := range h.attempts {
			attempt.Host = cmp.Or(h.address, attempt.Host)
		}
		attempts = append(attempts, h.attempts...)
	}
	config.Host, config.Port, config.TLSConfig = attempts[0].Host, attempts[0].Port, attempts[0].TLSConfig
	config.Fallbacks = attempts[1:]
	return nil
}

// randomizeOrder shuffles the hosts and each host's addresses. Unlike libpq it chooses one order
// for all connections of config, because the service's connections must reach the same server.
func randomizeOrder(config *pgx.ConnConfig, hosts []host) {
	rand.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	seed := maphash.MakeSeed()
	lookup := config.LookupFunc
	config.LookupFunc = func(ctx context.Context, name string) ([]string, error) {
		addresses, err := lookup(ctx, name)
		slices.SortFunc(addresses, func(a, b string) int { return cmp.Compare(maphash.String(seed, a), maphash.String(seed, b)) })
		return addresses, err
	}
}
