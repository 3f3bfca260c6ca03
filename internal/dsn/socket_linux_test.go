package dsn

import (
	"fmt"
	"net"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sys/unix"

	"github.com/pgsteel/pgsteel/internal/pgtest"
)

func TestSocketOptions(t *testing.T) {
	for parameters, expected := range map[string]string{
		"":              "[1 15 15 9 0]",
		"&keepalives=0": "[0 15 15 9 0]",
		"&keepalives=1&keepalives_idle=31&keepalives_interval=7&keepalives_count=4&tcp_user_timeout=9000": "[1 31 7 4 9000]",
	} {
		config, err := Parse(pgtest.Shared(t).DSN("postgres") + parameters)
		if err != nil {
			t.Fatal(err)
		}
		conn, err := pgx.ConnectConfig(t.Context(), config)
		if err != nil {
			t.Fatal(err)
		}
		var actual []int
		for _, option := range [][2]int{
			{unix.SOL_SOCKET, unix.SO_KEEPALIVE}, {unix.IPPROTO_TCP, unix.TCP_KEEPIDLE}, {unix.IPPROTO_TCP, unix.TCP_KEEPINTVL},
			{unix.IPPROTO_TCP, unix.TCP_KEEPCNT}, {unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT},
		} {
			err := withDescriptor(conn.PgConn().Conn().(*net.TCPConn), func(fd int) error {
				setting, err := unix.GetsockoptInt(fd, option[0], option[1])
				actual = append(actual, setting)
				return err
			})
			if err != nil {
				t.Error(err)
			}
		}
		if err := conn.Close(t.Context()); err != nil || fmt.Sprint(actual) != expected {
			t.Errorf("%q: got the socket options %v and %v, expected %s", parameters, actual, err, expected)
		}
	}
}
