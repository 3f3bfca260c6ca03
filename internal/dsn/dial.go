package dsn

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os/user"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

// The keepalive settings for parameters that are not set, which are the defaults of package net.
const (
	defaultKeepaliveSeconds = 15
	defaultKeepaliveCount   = 9
)

// socketOptions holds the parameters that apply to a connected socket.
type socketOptions struct {
	keepalive         net.KeepAliveConfig
	userTimeoutMillis int
	// peerUser is the operating system user that must run the server of a Unix socket. Empty means any.
	peerUser string
}

// configureDialer applies keepalives*, tcp_user_timeout and requirepeer.
func configureDialer(config *pgx.ConnConfig, params parameters) error {
	enabled, enabledErr := params.getInteger("keepalives", 1)
	idleSeconds, idleErr := params.getInteger("keepalives_idle", defaultKeepaliveSeconds)
	intervalSeconds, intervalErr := params.getInteger("keepalives_interval", defaultKeepaliveSeconds)
	probeCount, countErr := params.getInteger("keepalives_count", defaultKeepaliveCount)
	userTimeoutMillis, timeoutErr := params.getInteger("tcp_user_timeout", 0)
	if err := cmp.Or(enabledErr, idleErr, intervalErr, countErr, timeoutErr); err != nil {
		return err
	}
	// The system's default is zero for libpq, and a negative value for package net.
	options := socketOptions{userTimeoutMillis: userTimeoutMillis, peerUser: params.get("requirepeer"), keepalive: net.KeepAliveConfig{
		Enable:   enabled != 0,
		Idle:     time.Duration(cmp.Or(idleSeconds, -1)) * time.Second,
		Interval: time.Duration(cmp.Or(intervalSeconds, -1)) * time.Second,
		Count:    cmp.Or(probeCount, -1),
	}}
	dialer := &net.Dialer{Timeout: config.ConnectTimeout, KeepAlive: -1}
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		if err := options.applyTo(conn); err != nil {
			_ = conn.Close() // Nothing has been sent.
			return nil, err
		}
		return conn, nil
	}
	return nil
}

func (o socketOptions) applyTo(conn net.Conn) error {
	switch socket := conn.(type) {
	case *net.TCPConn:
		if err := socket.SetKeepAliveConfig(o.keepalive); err != nil {
			return fmt.Errorf("set keepalives_idle, keepalives_interval and keepalives_count: %w", err)
		}
		if o.userTimeoutMillis > 0 {
			return withDescriptor(socket, func(fd int) error { return setUserTimeout(fd, o.userTimeoutMillis) })
		}
	case *net.UnixConn:
		if o.peerUser != "" {
			return withDescriptor(socket, o.checkPeer)
		}
	}
	return nil
}

func (o socketOptions) checkPeer(fd int) error {
	uid, err := getPeerUID(fd)
	if err != nil {
		return fmt.Errorf("requirepeer: get the server's user ID: %w", err)
	}
	peer, err := user.LookupId(strconv.FormatUint(uint64(uid), 10))
	if err != nil {
		return fmt.Errorf("requirepeer: look up the server's user: %w", err)
	}
	if peer.Username != o.peerUser {
		return fmt.Errorf("the server runs as user %s, which is not the user that requirepeer names", peer.Username)
	}
	return nil
}

func withDescriptor(socket syscall.Conn, use func(fd int) error) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return cmp.Or(err, useErr)
}
